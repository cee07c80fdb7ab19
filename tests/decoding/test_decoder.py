from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brainlm import InputError, LanguageModel, TextDecoder, load_decoder, save_model
from brainlm.decoding.backward import word_times
from brainlm.decoding.confidence import prominence, stretches
from brainlm.decoding.decoder import Decoded
from brainlm.decoding.evaluation import evaluate_text, null_texts
from brainlm.decoding.metrics import SharedWords, unigram_precision, window_scores, word_error_rate
from tests.studies import smooth_noise, topical_story
from tests.tiny_models import tiny_model


@pytest.fixture(scope="module")
def nulls(decoder):
    return null_texts(decoder, 700)


def scores(decoded, reference, nulls):
    return evaluate_text(decoded, reference, nulls, SharedWords()).scores.set_index("metric")


def test_a_planted_story_is_recovered(decoded, heard, nulls):
    found = scores(decoded, heard.runs[-1].run.transcript, nulls)
    assert found.value.identification > 0.85
    assert (found.p[["identification", "similarity", "similarity_gain", "bleu1", "bertscore"]] < 0.01).all()


def test_reversed_and_mismatched_recordings_are_at_chance(decoder, decoded, heard, nulls):
    run = heard.runs[-1]
    backwards = decoder.decode(replace(run, bold=run.bold[::-1].copy()))
    for found in (scores(backwards, run.run.transcript, nulls), scores(decoded, topical_story(50), nulls)):
        assert abs(found.value.identification - 0.5) < 0.2
        assert (found.p > 0.01).all()


def test_unrelated_texts_are_significant_about_as_often_as_chance(decoded, nulls):
    p = np.array([scores(decoded, topical_story(seed), nulls[:4]).shift_p for seed in range(100, 130)])
    assert (p < 0.05).mean() < 0.08


@pytest.mark.parametrize("width", [0.1, 0.6, 2.0])
def test_text_from_noise_is_unconfident(decoder, decoded, heard, width):
    run = heard.runs[-1]
    noise = run.without_nuisance(smooth_noise(np.random.default_rng(0), *run.bold.shape, width)).astype("f4")
    from_noise = decoder.decode(replace(run, bold=noise))
    assert len(from_noise.words) > 200
    assert from_noise.words.confidence.mean() < 0.5 * decoded.words.confidence.mean()


def test_confidence_falls_where_the_recording_is_lost(decoder, heard):
    run = heard.runs[-1]
    bold = run.bold.copy()
    bold[60:] = smooth_noise(np.random.default_rng(0), 60, bold.shape[1], 0.6)
    words = decoder.decode(replace(run, bold=bold)).words
    assert words.confidence[words.onset > 135].mean() < 0.5 * words.confidence[words.onset < 100].mean()


def test_a_clear_topic_raises_confidence_and_an_artefact_lowers_it():
    topic, values = np.ones((150, 3)), np.ones((150, 2))
    topic[:50] *= 2
    values[100:] *= 2
    nearness = stretches(np.array([45.0, 145.0, 245.0]), 2.0 * np.arange(150))
    np.testing.assert_allclose(prominence(topic, values, nearness), np.array([4, 1, 0.25]) / 1.75, rtol=1e-3)
    assert (prominence(topic[:, :0], values, nearness) == 1).all()


def test_the_test_transcript_is_never_read(tiny_lm, decoded, heard):
    blind = replace(heard.runs[-1], run=replace(heard.runs[-1].run, transcript=None))
    decoder = TextDecoder(tiny_lm, layers=[1], context=24, beam=6).fit(
        replace(heard, runs=(*heard.runs[:-1], blind))
    )
    pd.testing.assert_frame_equal(decoder.decode(blind).words, decoded.words)


def test_the_true_transcript_outranks_others(decoder, heard):
    run = heard.runs[-1]
    assert decoder.score(run.run.transcript, run) > max(
        0, *(decoder.score(topical_story(k), run) for k in range(20, 25))
    )


def test_a_saved_decoder_decodes_the_same(decoder, decoded, heard, tmp_path):
    save_model(decoder, tmp_path / "decoder.npz")
    loaded, run = load_decoder(tmp_path / "decoder.npz"), heard.runs[-1]
    pd.testing.assert_frame_equal(loaded.decode(run).words, decoded.words)
    with pytest.raises(InputError, match="fitted to 60"):
        loaded.decode(replace(run, bold=run.bold[:, 1:]))


@pytest.mark.parametrize(("strength", "asked", "kept"), [(0.2, None, 4), (50.0, None, 20), (50.0, 7, 7)])
def test_the_default_beam_widens_for_clean_recordings(tiny_lm, decoder, strength, asked, kept):
    other, trained = TextDecoder(tiny_lm, beam=asked), decoder.trained_
    other.trained_ = replace(trained, channel=replace(trained.channel, strength=np.array([strength])))
    assert other.beam == kept


def test_a_silent_decoding_scores_as_chance(heard, nulls):
    empty = Decoded(
        "run", pd.DataFrame({"word": [], "onset": [], "offset": [], "confidence": []}), (0, 240), 0.0
    )
    found = scores(empty, heard.runs[-1].run.transcript, nulls)
    assert (found.value.wer, found.value.identification, found.p.min()) == (1, 0.5, 0.5)


def test_a_masked_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="left-to-right"):
        TextDecoder(LanguageModel(tiny_model(tmp_path, "bert")))


@given(
    st.lists(st.sampled_from("abc"), min_size=1, max_size=7), st.lists(st.sampled_from("abcd"), max_size=7)
)
def test_word_error_rate_is_the_edit_distance(reference, decoded):
    def distance(one, other):
        if not (one and other):
            return len(one) + len(other)
        swapped = distance(one[1:], other[1:]) + (one[0] != other[0])
        return min(swapped, 1 + distance(one[1:], other), 1 + distance(one, other[1:]))

    assert word_error_rate(reference, decoded) == distance(reference, decoded) / len(reference)


def test_window_metrics_by_hand():
    assert unigram_precision(["the", "cat"], ["the", "the", "cat", "dog"]) == 0.5
    similarity = np.array([[0.5, 0.9, 0.1, 0.7]] * 4)
    found = window_scores(similarity, np.abs(np.arange(4)[:, None] - np.arange(4)) >= 2)
    assert (found["identification"][0], found["similarity_gain"][0]) == (0.5, pytest.approx(0.1))


@given(st.lists(st.floats(0, 6), min_size=2, max_size=30))
def test_word_times_follow_the_rate(rates):
    onsets, offsets = word_times(2.0 * np.arange(len(rates)), np.array(rates), 2.0)
    assert abs(len(onsets) - 2 * sum(rates)) <= 1
    assert (offsets > onsets).all()
    assert (onsets[1:] >= offsets[:-1] - 1e-9).all()
