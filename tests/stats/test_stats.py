import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from brainlm.stats.nulls import ShiftCurve, shift_p_values, shifted_scores
from brainlm.stats.scores import correlation, false_discovery, signal_share


@given(n_volumes=st.integers(10, 60), seed=st.integers(0, 99))
def test_shifted_scores_equal_rolling_the_prediction(n_volumes, seed):
    recorded, base, extra = np.random.default_rng(seed).normal(size=(3, n_volumes, 4)) + 2
    r, gain = shifted_scores(recorded, base + extra, base, np.ones((n_volumes, 1)))
    for shift in range(n_volumes):
        rolled = stats.pearsonr(recorded, np.roll(base + extra, shift, axis=0)).statistic
        np.testing.assert_allclose(r[shift], rolled, atol=1e-9)
        rolled = correlation(recorded, base + np.roll(extra, shift, axis=0)) - correlation(recorded, base)
        np.testing.assert_allclose(gain[shift], rolled, atol=1e-9)


def test_p_values_match_random_draws_of_shifts():
    rng = np.random.default_rng(0)
    curves = [ShiftCurve((story, 0), 2.0, rng.normal(size=(200, 1))) for story in range(5)]
    draws = sum(rng.choice(curve.values[:, 0], 100_000) for curve in curves)
    np.testing.assert_allclose(shift_p_values(np.array([3.5]), curves), np.mean(draws >= 3.5), atol=0.005)
    # A repeat gets the same shift, so it doubles the score and adds no evidence.
    np.testing.assert_allclose(
        shift_p_values(np.array([7.0]), curves * 2), shift_p_values(np.array([3.5]), curves)
    )


def test_constant_and_missing_values():
    assert correlation(np.arange(5.0)[:, None], np.ones((5, 1))) == 0
    np.testing.assert_allclose(false_discovery(np.array([0.01, np.nan, 0.04])), [0.02, np.nan, 0.04])


def test_signal_share_is_schoppes_and_survives_different_confounds():
    rng = np.random.default_rng(0)
    repeats = rng.normal(size=(200, 300)) + rng.normal(size=(4, 200, 300))
    total = repeats.var(axis=1).mean(axis=0)
    power = (4 * repeats.mean(axis=0).var(axis=0) - total) / 3
    np.testing.assert_allclose(signal_share(repeats, np.ones((4, 200, 1))), power / total)
    bases = np.linalg.qr(rng.normal(size=(4, 200, 40)))[0]
    assert abs(signal_share(repeats - bases @ (bases.mT @ repeats), bases).mean() - 0.5) < 0.01
