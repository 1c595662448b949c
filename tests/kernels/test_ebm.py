import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from stormlens.kernels import ebm

cuts = st.lists(st.floats(-1e6, 1e6) | st.floats(0, 1e-3), max_size=12, unique=True).map(sorted)


@given(st.lists(cuts, min_size=4, max_size=4), st.integers(0, 99))
def test_look_ups_match_a_binary_search_on_and_beside_every_cut(all_cuts, seed):
    random = np.random.default_rng(seed)
    shapes = [([0], all_cuts[:1]), ([1], all_cuts[1:2]), ([1, 0], all_cuts[2:])]
    terms = [(f, c, random.normal(size=[len(one) + 1 for one in c])) for f, c in shapes]
    near = np.float32([0, np.inf, -np.inf, *(cut for one in all_cuts for cut in one)])
    near = np.concatenate([near, *(np.nextafter(near, np.float32(to)) for to in (-2e6, 2e6))])
    features = tuple(random.choice(near[np.isfinite(near)], 2500) for _ in range(2))
    logit = 0.3
    for numbers, term_cuts, scores in terms:
        pairs = zip(numbers, term_cuts, strict=True)
        logit += scores[tuple(np.digitize(features[n].astype(float), c) for n, c in pairs)]
    steps = ebm.probability_steps(features, ebm.build_tables(2, 0.3, terms))
    np.testing.assert_allclose(steps / ebm.PROBABILITY_STEPS, expit(logit), atol=1e-5, rtol=0)


def test_a_missing_feature_is_neither_yes_nor_no():
    tables = ebm.build_tables(2, 0, [([0], [[0.5]], np.array([-30.0, 30.0]))])
    features = np.float32([0, 1, np.nan, 1]), np.float32([0, 0, 0, np.nan])
    steps = ebm.probability_steps(features, tables)
    assert steps.tolist() == [0, ebm.PROBABILITY_STEPS, 65535, 65535]
    assert ebm.decide(steps, ebm.threshold_step(0.5)).tolist() == [0, 1, -1, -1]
