from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats

from brainlm import LanguageModel, TextDecoder, Transcript
from brainlm.decoding.channel import fit_channel, leading_directions, temporal_whitener
from brainlm.decoding.likelihood import IncrementalLikelihood, Recording
from brainlm.decoding.prior import LIKELIEST
from brainlm.features.resampling import response_weights
from tests.studies import listener
from tests.tiny_models import tiny_model


@given(seed=st.integers(0, 99), delays=st.sampled_from([(2.0, 4.0, 6.0, 8.0), None]))
def test_increments_add_up_to_the_likelihood_from_scratch(seed, delays):
    rng = np.random.default_rng(seed)
    volumes = np.sort(rng.choice(60, 50, replace=False))
    whitener = temporal_whitener(volumes, 0.4)
    recording = Recording.of(rng.normal(size=(50, 3)), whitener, rng.normal(size=(50, 4)))
    weights = response_weights(np.sort(rng.uniform(-20, 140, 25)), 2.0 * volumes, 2.0, delays)
    responses = torch.tensor(rng.normal(size=(25, len(delays or [0]), 3)))
    likelihood, total, text = IncrementalLikelihood(recording, weights, responses), 0.0, torch.tensor([0])
    for word, response in enumerate(responses[:, None]):
        change = likelihood.changes(text, response)
        torch.testing.assert_close(likelihood.expected_changes()[0, word], change[0])
        likelihood.advance(text, response)
        total += float(change)
    prediction = weights.toarray().reshape(50, -1) @ responses.numpy().transpose(1, 0, 2).reshape(-1, 3)
    assert total == pytest.approx(recording.log_likelihood(prediction), abs=1e-5)


def test_the_likelihood_is_that_of_autocorrelated_gaussian_noise():
    rng, volumes = np.random.default_rng(0), np.array([0, 1, 2, 5, 6, 9, 10, 11])
    values, prediction = rng.normal(size=(2, 8, 1))
    noise = stats.multivariate_normal(cov=0.5 ** np.abs(volumes[:, None] - volumes) / (1 - 0.5**2))
    recording = Recording(
        temporal_whitener(volumes, 0.5) @ values, temporal_whitener(volumes, 0.5), np.zeros((8, 0))
    )
    expected = noise.logpdf((values - prediction)[:, 0]) - noise.logpdf(values[:, 0])
    assert recording.log_likelihood(prediction) == pytest.approx(expected)


def test_the_channel_whitens_planted_noise_and_keeps_the_signal():
    rng = np.random.default_rng(0)
    weights, mixing = rng.normal(size=(3, 40)).astype("f4"), np.eye(40) + rng.normal(size=(40, 40)) / 8
    design = rng.normal(size=(6000, 3)).astype("f4")
    noise = (
        linalg.solve_banded((1, 0), [np.ones(6000), np.full(6000, -0.4)], rng.normal(size=(6000, 40)))
        @ mixing
    ).astype("f4")
    channel, folded = fit_channel(design @ weights + noise, design @ weights, weights, np.arange(6000) > 0)
    assert channel.autocorrelation == pytest.approx(0.4, abs=0.03)
    innovations = temporal_whitener(np.arange(6000), channel.autocorrelation) @ noise @ channel.filters
    np.testing.assert_allclose(np.cov(innovations.T), np.eye(3), atol=0.06)
    np.testing.assert_allclose(folded, weights @ channel.filters, rtol=0.02)


def test_randomised_directions_equal_the_exact_ones():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 4)) * [9, 7, 5, 3] @ rng.normal(size=(4, 1100)) + rng.normal(
        size=(200, 1100)
    )
    found = leading_directions(torch.tensor(rows.T @ rows).float().matmul, 1100, 4).numpy()
    np.testing.assert_allclose(
        np.abs(np.linalg.svd(rows, full_matrices=False)[2][:4] @ found), np.eye(4), atol=1e-4
    )


def test_the_searchs_likelihood_equals_scoring_its_text_afresh(tiny_lm, heard):
    decoder = TextDecoder(tiny_lm, layers=[1], context=24, beam=4, signal_share=1).fit(heard)
    decoded = decoder.decode(heard.runs[-1])
    assert decoded.log_likelihood == pytest.approx(
        decoder.score(decoded.transcript, heard.runs[-1]), rel=1e-3
    )


@pytest.mark.parametrize(("architecture", "hrf"), [("gpt_neox", True), ("llama", False)])
def test_other_architectures_and_words_of_several_tokens(tmp_path, architecture, hrf):
    lm = LanguageModel(tiny_model(tmp_path, architecture))
    data, words = listener(lm, n_stories=4), ["don't", "Zbigniew", "café", "the"]
    decoder = TextDecoder(lm, layers=[1], context=24, beam=3, vocabulary=words, hrf=hrf, signal_share=1).fit(
        data
    )
    decoded = decoder.decode(data.runs[-1])
    assert set(decoded.transcript.words) == set(words)
    assert decoded.log_likelihood == pytest.approx(decoder.score(decoded.transcript, data.runs[-1]), rel=1e-3)


@pytest.mark.parametrize("prior_weight", [0.0, 1.0])
def test_a_wide_beam_finds_the_exhaustive_optimum(tiny_lm, heard, prior_weight):
    words = ["cat", "dog", "house"]
    plain = {
        "adaptation": 0,
        "repetition": 0,
        "topic_weight": 0,
        "common_bonus": 0,
        "signal_share": 1,
        "word_share": 0.0095,
    }
    decoder = TextDecoder(
        tiny_lm, layers=[1], context=24, vocabulary=words, beam=3**5, prior_weight=prior_weight, **plain
    )
    run = heard.runs[-1]
    decoded = decoder.fit(heard).decode(run)
    times = decoded.transcript
    assert 3 <= len(times) <= 5

    def log_prior(text):
        """Each word's probability among the three, from uncached passes, and never above the cap."""
        total = 0.0
        for length, word in enumerate(text):
            options = tiny_lm.log_probability([" ".join([*text[:length], each]) for each in words])
            if not length:  # A first word has no space, but the three are weighed by their spaced tokens.
                spaced = tiny_lm.log_probability([f" {each}" for each in words])
                total += min(options[words.index(word)] - np.logaddexp.reduce(spaced), LIKELIEST)
            else:
                total += min(options[words.index(word)] - np.logaddexp.reduce(options), LIKELIEST)
        return total

    best = max(
        product(words, repeat=len(times)),
        key=lambda text: (
            decoder.score(Transcript(text, times.onsets, times.offsets), run) + prior_weight * log_prior(text)
        ),
    )
    assert times.words == best
