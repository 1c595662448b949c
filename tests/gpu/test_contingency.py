import cupy
import numpy as np
import pytest

import stormlens

pytest.importorskip("stormlens.verify.contingency")


def test_contingency_of_cupy_arrays():
    forecast, observed = np.random.default_rng(0).choice([0, 1, np.nan], (2, 9, 11))
    on_card = cupy.asarray(forecast), cupy.asarray(observed > 0)
    assert stormlens.contingency(*on_card).equals(stormlens.contingency(forecast, observed > 0))
    with pytest.raises(stormlens.UsageError, match="observed on cpu"):
        stormlens.contingency(on_card[0], observed)
