from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import stats

from brainlm import InputError, LanguageModel, TextDecoder, TrialDecoder, Trials, load_decoder, save_model
from brainlm.decoding.lookahead import Lookahead, PrefixLikelihood
from brainlm.decoding.metrics import SharedWords, word_error_rate, word_error_rates
from brainlm.decoding.trial_decoder import DecodedTrials
from brainlm.decoding.trial_evaluation import evaluate_trials
from brainlm.simulation.pictures import NOVEL, simulate_pictures
from brainlm.simulation.settings import SimulationSettings
from tests.commands import brainlm, read_output
from tests.studies import VOCABULARY, listening, write_runs
from tests.tiny_models import tiny_model
from tests.trial_studies import responses, sentences, viewer, write_trials

WORDS = VOCABULARY[:14]


@pytest.fixture(scope="module")
def study(tiny_lm):
    """Texts of two or five words and a last one, which only ever ends a text."""
    rng = np.random.default_rng(0)
    drawn = (" ".join([*rng.choice(WORDS, rng.choice([2, 5]), replace=False), "end"]) for _ in range(600))
    texts = list(dict.fromkeys(drawn))[::-1][:320]
    rng.shuffle(texts)
    bold = responses(tiny_lm, texts, 60, noise=0.3)
    bold[:, :10] += np.array([[len(text.split())] for text in texts])
    return bold, Trials(texts, splits=["train"] * 300 + ["test"] * 20)


@pytest.fixture(scope="module")
def decoder(tiny_lm, study):
    return TrialDecoder(tiny_lm, layers=[1], beam=8).fit(viewer(*study))


@pytest.fixture(scope="module")
def decoded(decoder, study):
    return decoder.decode(viewer(*study).runs[0])


def test_planted_texts_are_ranked_first_and_described(decoder, decoded):
    scores = evaluate_trials(decoder, [decoded], SharedWords()).scores.set_index("metric")
    assert decoded.table["trial"].tolist() == list(range(301, 321))
    assert scores["chance"][["top1", "top5", "rank", "pairwise"]].tolist() == pytest.approx(
        [0.05, 0.25, 10.5, 0.5]
    )
    assert scores["value"]["top1"] > 0.9 and scores["value"]["identification"] > 0.85
    assert (scores["p"] < 0.01).all() and (scores["z"] > 3).all()


def test_descriptions_stop_where_the_true_texts_do(decoded):
    assert decoded.table["decoded"].str.endswith("end").all()
    lengths = [
        [len(text.split()) for text in each] for each in (decoded.table["decoded"], decoded.trials.texts)
    ]
    assert np.mean(np.equal(*lengths)) >= 0.9


def test_test_texts_reach_neither_the_fit_nor_the_search(tiny_lm, study, decoded, tmp_path):
    bold, trials = study
    blind = viewer(bold, replace(trials, texts=[*trials.texts[:300], *["something else"] * 20]))
    save_model(TrialDecoder(tiny_lm, layers=[1], beam=8).fit(blind), tmp_path / "decoder.npz")
    again = load_decoder(tmp_path / "decoder.npz", tiny_lm).decode(blind.runs[0])
    pd.testing.assert_frame_equal(again.table, decoded.table, atol=1e-3)


def test_a_decoder_of_last_words_finds_them(tiny_lm):
    texts = sentences(310, words=WORDS)
    trials = Trials(texts, splits=["train"] * 300 + ["test"] * 10)
    subject = viewer(responses(tiny_lm, texts, 60, 0.3, "last"), trials)
    decoder = TrialDecoder(tiny_lm, layers=[1], beam=10).fit(subject)
    assert decoder.trained_.readout.pooling == "last"
    found = decoder.decode(subject.runs[0]).table["decoded"]
    assert (
        np.mean([one.split()[-1] == other.split()[-1] for one, other in zip(found, texts[300:], strict=True)])
        > 0.6
    )


@pytest.mark.parametrize("kind", ["passages", "drift", "repeats"])
def test_noise_is_ranked_at_chance(decoder, kind, monkeypatch):
    monkeypatch.setattr("brainlm.decoding.trial_evaluation.N_PERMUTATIONS", 199)
    rng, rows = np.random.default_rng(0), []
    texts = [text for k in range(8) for text in sentences(5, k, rng.choice(VOCABULARY, 3, replace=False))]
    sets = np.arange(40) // 5
    trials = Trials(
        [texts[5 * k] for k in sets] if kind == "repeats" else texts, sets if kind == "passages" else ()
    )
    for _ in range(60):
        noise = rng.normal(size=(40, len(decoder.trained_.channel.strength)))
        noise = noise.cumsum(axis=0) if kind == "drift" else noise + 3 * rng.normal(size=noise.shape)[sets]
        found = DecodedTrials("noise", pd.DataFrame({"trial": range(40)}), trials, noise - noise.mean(axis=0))
        rows.append(evaluate_trials(decoder, [found], SharedWords()).scores)
    scores = pd.concat(rows)
    assert scores.loc[scores["metric"] == "pairwise", "value"].mean() == pytest.approx(0.5, abs=0.03)
    assert (scores["p"] < 0.05).mean() < 0.08


def test_increments_add_up_to_the_gaussian_likelihood_of_a_prefix():
    rng, lengths = np.random.default_rng(0), np.array([3, 4, 5] * 100)
    words = rng.normal(size=(lengths.sum(), 2, 3)).astype("f4")
    lookahead = Lookahead.fit(words, lengths, np.add.reduceat(words[:, 0], np.cumsum(lengths) - lengths))
    np.testing.assert_allclose(lookahead.slopes, [[1, 0]] * 5, atol=0.15)
    # After the first word, three more are to come on average.
    covariances = np.linalg.inv(lookahead.whiteners @ lookahead.whiteners.mT)
    np.testing.assert_allclose(covariances[0], 4 * np.eye(3), atol=0.7)
    response, text, total = rng.normal(size=3), torch.tensor([0]), 0.0
    likelihood = PrefixLikelihood(response, lookahead, torch.tensor(words[:3]))
    for position, word in enumerate(torch.tensor(words[:3, None])):
        change = likelihood.changes(text, word)
        torch.testing.assert_close(likelihood.expected_changes()[0, position], change[0])
        likelihood.advance(text, word)
        total += float(change)
    mean = lookahead.offsets[2] + lookahead.slopes[2] @ [words[:3, 0].sum(axis=0), words[2, 1]]
    density = stats.multivariate_normal.logpdf
    assert total == pytest.approx(
        density(response, mean, covariances[2]) - density(response, np.zeros(3)), abs=1e-3
    )


def test_word_error_rates_of_all_pairs():
    texts = [list("abc"), list("axcde"), list("b")]
    expected = [[0, 3 / 5, 2], [1, 0, 5], [2 / 3, 1, 0]]
    np.testing.assert_allclose(word_error_rates(texts, texts), expected)
    assert word_error_rate(texts[1], []) == 1


def test_each_decoder_names_the_other(tiny_lm, study):
    with pytest.raises(InputError, match="TrialDecoder"):
        TextDecoder(tiny_lm).fit(viewer(*study))


def test_the_command_shows_real_pictures_only_and_reuses_its_decoder(tiny_folder, study, tmp_path):
    bold, texts = study[0][-108:], [*study[1].texts[-108:-1], "<script>alert(1)</script>"]
    Image.new("RGB", (900, 300), "red").save(tmp_path / "real.png")
    (tmp_path / "fake.png").write_text("private notes")
    images = [""] * 105 + ["real.png", "fake.png", "absent.png"]
    table = write_trials(tmp_path, bold, texts, 8, image=images)
    options = "-m", tiny_folder, "--embedder", "words"
    assert brainlm("decode", table, *options, "--layers", 1, "--beam", 3, "-o", tmp_path / "out") == 0
    assert {"top1", "top5", "rank", "pairwise", "wer", "bleu1", "similarity", "identification"} == set(
        read_output(tmp_path / "out/scores.tsv")["metric"]
    )
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("data:image/jpeg") == 1 and "fake.png" in page and "<script>alert" not in page

    (tmp_path / "new.tsv").write_text("bold\ntest.npy\n")
    assert brainlm("decode", tmp_path / "new.tsv", "--fitted", tmp_path / "out", "-o", tmp_path / "new") == 0
    first, again = (read_output(tmp_path / name / "subject_test.tsv") for name in ("out", "new"))
    assert (
        again["decoded"].tolist() == first["decoded"].tolist() and not (tmp_path / "new/scores.tsv").exists()
    )

    options = "--fitted", tmp_path / "out", "--run", "train", "--no-describe"
    assert brainlm("decode", table, *options, "-o", tmp_path / "seen") == 0
    assert not (tmp_path / "seen/scores.tsv").exists()
    assert "100 trials share a text" in (tmp_path / "seen/exclusions.tsv").read_text()


def test_a_story_decoder_is_scored_on_a_described_film(tiny_lm, tiny_folder, tmp_path, capfd):
    bolds, stories = listening(tiny_lm)
    table, film = write_runs(tmp_path, bolds, stories), stories[-1]
    words = pd.Series(film.words).groupby(film.onsets // 6 * 6).agg(" ".join)
    rows = pd.DataFrame({"onset": words.index, "duration": 6, "description": words.to_numpy()})
    rows.to_csv(tmp_path / "story7.tsv", sep="\t", index=False)
    options = "-m", tiny_folder, "--layers", 1, "--context", 24
    assert brainlm("decode", table, *options, "--beam", 4, "--embedder", "words", "-o", tmp_path / "out") == 0
    scores = read_output(tmp_path / "out/scores.tsv").set_index("metric")
    assert scores["value"]["identification"] > 0.7 and scores["p"]["identification"] < 0.05
    assert brainlm("encode", table, *options, "-o", tmp_path / "encoded") == 2
    assert "whole sentences" in capfd.readouterr().err


def test_simulated_test_pictures_hold_objects_that_training_lacks(tmp_path):
    settings = SimulationSettings(n_subjects=1)
    *training, test = simulate_pictures(LanguageModel(tiny_model(tmp_path)), settings).runs
    seen = " ".join(text for run in training for text in run.trials.texts)
    assert not any(" ".join(each) in seen for each in NOVEL) and all(
        word in seen for each in NOVEL for word in each
    )
    assert np.mean([any(" ".join(each) in text for each in NOVEL) for text in test.trials.texts]) == 0.5
    assert not set(test.trials.images) & {image for run in training for image in run.trials.images}
