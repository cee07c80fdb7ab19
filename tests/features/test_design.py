import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brainlm import EncodingModel, Transcript
from brainlm.features.design import Scaler
from brainlm.features.resampling import canonical_hrf, default_delays, resample, response_weights
from brainlm.features.store import FeatureStore
from brainlm.io.cache import ArrayCache
from tests.studies import smooth_noise, story, subject


@given(seed=st.integers(0, 99), start=st.floats(-10, 20))
def test_resampling_equals_the_dense_sum(seed, start):
    rng = np.random.default_rng(seed)
    words, values, times = rng.uniform(0, 60, 80), rng.normal(size=(80, 3)), start + 2.0 * np.arange(30)
    expected = []
    for delay in default_delays(2.0):
        x = (times[:, None] - delay - words) / 2
        expected.append((np.sinc(x) * np.sinc(x / 3) * (np.abs(x) < 3)) @ values)
    design = resample(values, response_weights(words, times, 2.0, default_delays(2.0)), 30)
    np.testing.assert_allclose(design, np.hstack(expected), atol=1e-4)
    design = resample(values, response_weights(words, times, 2.0, None), 30)
    np.testing.assert_allclose(design, canonical_hrf(times[:, None] - words) @ values, atol=1e-4)


def test_the_hrf_is_nilearns():
    from nilearn.glm.first_level import spm_hrf

    theirs = spm_hrf(1.0, oversampling=100)
    assert np.corrcoef(theirs, canonical_hrf(np.linspace(0, 32, len(theirs))))[0, 1] > 0.9999


@pytest.mark.parametrize(
    ("tr", "delays"), [(2, (2, 4, 6, 8)), (1, (2, 4, 6, 8)), (1.5, (1.5, 3, 4.5, 6, 7.5)), (3, (3, 6, 9))]
)
def test_default_delays_are_whole_volumes(tr, delays):
    assert default_delays(tr) == delays


def test_an_impulse_at_the_end_of_a_run_never_reaches_the_next(tiny_lm):
    stories = [story(k, click=lambda rng, onsets: np.zeros(len(onsets))) for k in range(3)]
    first = stories[0]
    clicks = np.append(np.ones(len(first)) * 0, [-1, 1])
    stories[0] = Transcript(
        [*first.words, "a", "a"],
        np.append(first.onsets, [238, 239]),
        np.append(first.offsets, [238, 239]),
        {"click": clicks},
    )
    data = subject([smooth_noise(np.random.default_rng(0), 120, 2)] * 3, stories)
    problem, _, _ = EncodingModel(tiny_lm, features=["surprisal"]).search([data])
    design = problem.band("click", None)[1]
    assert design[:120].any()
    assert not design[120:].any()


def test_missing_and_constant_values_become_zero():
    values = np.array([[np.nan, 5], [1, 5], [3, 5]])
    np.testing.assert_allclose(Scaler.fit([values])(values), [[0, 0], [-1, 0], [1, 0]])


def test_the_cache_tells_texts_and_settings_apart_and_heals(tiny_lm, tmp_path):
    store, words = FeatureStore(tiny_lm, tmp_path), story(0, 20).words
    for text, context in [(words, None), (words, 8), (words[1:], 8)]:
        [values] = store.values([text], "surprisal", context=context)
        np.testing.assert_allclose(values, tiny_lm.surprisal(text, context=context), atol=1e-4)
    for damage in (lambda data: data[:40], lambda data: data[:400] + bytes(8) + data[408:]):
        for entry in ArrayCache(tmp_path).entries():
            entry.write_bytes(damage(entry.read_bytes()))
        np.testing.assert_array_equal(store.values([words[1:]], "surprisal", context=8)[0], values)
