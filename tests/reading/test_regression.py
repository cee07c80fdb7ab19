import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from brainlm.reading.observations import shifted
from brainlm.reading.regression import Layout, correlate, held_out_likelihood, mean_gain, regress
from tests.reading_tables import trials, word_means


def layout_of(lengths):
    texts = np.repeat(np.arange(len(lengths)), lengths)
    return Layout.of(np.arange(len(texts)), texts, np.zeros_like(texts))


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    predictors = rng.normal(5, [1, 10, 100], (360, 3))
    return predictors, predictors @ [1, 0.1, 0] + rng.normal(size=360), layout_of([30] * 12)


def test_slopes_and_errors_match_statsmodels_and_a_plain_jackknife(problem):
    predictors, times, layout = problem
    design = sm.add_constant(predictors - predictors.mean(axis=0))
    found, independent = regress(*problem)
    peer = sm.OLS(times, design).fit()
    without = [sm.OLS(times[layout.texts != t], design[layout.texts != t]).fit().params for t in range(12)]
    assert_allclose(found.values, peer.params)
    assert_allclose(independent, peer.bse)
    assert_allclose(found.se, np.sqrt(11 * np.var(without, axis=0)))
    assert_allclose(found.p, 2 * stats.t.sf(np.abs(found.t), 11))


def test_held_out_likelihood_matches_refitting(problem):
    predictors, times, layout = problem
    design, found = sm.add_constant(predictors), held_out_likelihood(*problem)
    for fold in layout.parts(10):
        peer = sm.OLS(np.delete(times, fold), np.delete(design, fold, axis=0)).fit()
        assert_allclose(
            found[fold], stats.norm.logpdf(times[fold], peer.predict(design[fold]), peer.resid.std())
        )


def test_the_interval_of_r_is_fishers_on_independent_words():
    one, noise = np.random.default_rng(0).normal(size=(2, 40_000))
    r, low, high = correlate(one, one + noise, layout_of([40_000]))
    peer = stats.pearsonr(one, one + noise)
    assert r == pytest.approx(peer.statistic)
    assert high - low == pytest.approx(np.ptp(peer.confidence_interval()), rel=0.2)


@given(st.lists(st.integers(5, 60), min_size=4, max_size=250))
def test_folds_cover_every_word_once_and_split_no_text_where_there_are_enough(lengths):
    layout = layout_of(lengths)
    folds = layout.parts(10)
    assert np.array_equal(
        np.concatenate([np.arange(sum(lengths))[fold] for fold in folds]), range(sum(lengths))
    )
    assert len(folds) >= 8
    if layout.whole_texts:
        assert sum(len(set(layout.texts[fold])) for fold in folds) == len(lengths)


def null_tests(table):
    """The p-values of the three slopes and of the gain, on a table whose surprisal has no mean effect."""
    table = table.sort_values(["item", "zone"])
    words, first, index = np.unique(
        table["item"] * 10_000 + table["zone"], return_index=True, return_inverse=True
    )
    bits = table["bits"].to_numpy()[first]
    lags = np.column_stack([shifted(bits, words // 10_000, lag) for lag in range(3)])[index]
    kept = np.isfinite(lags).all(axis=1)
    table, lags = table[kept], lags[kept]
    layout = Layout.of(index[kept], table["item"], table.get("subject", 0 * table["item"]))
    times, length = table["rt"].to_numpy(), table[["word"]].map(len).to_numpy()
    full = np.column_stack([lags, length])
    gain = held_out_likelihood(full, times, layout) - held_out_likelihood(length, times, layout)
    return [*regress(full, times, layout)[0].p[1:4], *mean_gain(gain, layout).p_positive]


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: word_means(seed, 10, 150, (0,), rho=0.9),
        lambda seed: word_means(seed, 3, 500, (0,), rho=0.9),
        lambda seed: word_means(seed, 1, 1000, (0,), rho=0.9),
        lambda seed: word_means(seed, 120, 12, (0,), rho=0.9),
        lambda seed: trials(seed, 10, n_texts=4, n_words=100, slopes=(0,), slope_sd=2),
    ],
    ids=["ten texts", "three texts", "one text", "sentences", "trials"],
)
def test_autocorrelated_noise_is_significant_one_time_in_twenty(make):
    significant = np.array([null_tests(make(seed)) for seed in range(150)]) < 0.05
    assert 0.015 < significant[:, :3].mean() < 0.085
    assert significant[:, 3].mean() <= 0.05
