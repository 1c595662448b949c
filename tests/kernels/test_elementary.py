import numba
import numpy as np
from scipy.special import expit

from stormlens.kernels.elementary import log, logistic


def test_log_matches_numpy():
    values = np.geomspace(1, 1e5, 200_001).astype(np.float32)
    ours = numba.njit(lambda xs: np.array([log(x) for x in xs]))(values)
    assert ours[0] == 0
    np.testing.assert_allclose(ours, np.log(values.astype(float)), rtol=3e-7)


def test_logistic_matches_scipy():
    values = np.append(np.linspace(-40, 40, 400_001), [-1e30, 1e30]).astype(np.float32)
    ours = numba.njit(lambda xs: np.array([logistic(x) for x in xs]))(values)
    np.testing.assert_allclose(ours, expit(values.astype(float)), atol=1e-6, rtol=0)
