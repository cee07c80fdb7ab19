from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from brainlm import EncodingModel, InputError, LanguageModel, Trials, load_model, save_model
from brainlm.encoding.analysis import gather
from brainlm.encoding.trials import split_trials, text_key
from brainlm.features.pooling import TrialDesigner, text_words
from brainlm.io.cache import ArrayCache
from tests.commands import brainlm, read_output
from tests.studies import VOCABULARY
from tests.tiny_models import tiny_model
from tests.trial_studies import responses, sentences, viewer, write_trials

N_TRIALS, N_TARGETS = 240, 600


@pytest.mark.parametrize("pooling", ["mean", "last"])
def test_the_planted_layer_and_pooling_are_found(tiny_lm, tmp_path, pooling):
    texts = sentences(200)
    bold = responses(tiny_lm, texts, pooling=pooling)
    model = EncodingModel(tiny_lm, cache=tmp_path).fit(viewer(bold, texts, 2))
    result = model.result_
    assert (result.pooling, result.layer, result.n_runs, result.n_volumes) == (pooling, 1, 2, 200)
    assert result.scores["r"].mean() > 0.8 and (result.scores["q_gain"] < 0.001).all()
    assert len(ArrayCache(tmp_path).entries()) == len(tiny_lm.layers)
    save_model(model, tmp_path / "model.npz")
    predicted = load_model(tmp_path / "model.npz", tiny_lm).predict(Trials(texts))
    assert np.abs(predicted.mean(axis=0)).max() < 1e-3
    assert np.corrcoef(predicted[:, 0], bold[:, 0])[0, 1] > 0.85


def test_a_fold_has_no_part_in_its_own_pooling(tiny_lm):
    texts = sentences(100)
    bold = responses(tiny_lm, texts, pooling="last", noise=1.5) + responses(tiny_lm, texts, noise=1.5)
    subject = viewer(bold, texts)
    model = EncodingModel(tiny_lm, layers=[1])
    before = model.search([subject])[1].predictions[:20]
    for pooling in ("mean", "last"):
        changed = np.array(subject.runs[0].bold[:, :])
        loud = 30 * responses(tiny_lm, texts, pooling=pooling, noise=0)[:20]
        changed[:20] += loud - loud.mean(axis=0)
        other = replace(subject, runs=(replace(subject.runs[0], bold=changed),))
        np.testing.assert_allclose(model.search([other])[1].predictions[:20], before, atol=1e-3)


def noise_study(kind, rng):
    """Trials and responses without any link, in designs that tie trials together."""
    texts, groups, splits = sentences(N_TRIALS, rng.integers(999)), (), ()
    noise, options = rng.normal(size=(N_TRIALS, N_TARGETS)), {}
    if kind.startswith(("passages", "drift")):
        # Neighbours share their words, so that their predictions are alike too.
        texts = topics(rng)
    if kind.startswith("passages"):
        order = rng.permutation(N_TRIALS) if "mixed" in kind else np.arange(N_TRIALS)
        texts, groups = [texts[k] for k in order], order // 6
        noise += 1.5 * rng.normal(size=(40, N_TARGETS))[groups]
    if kind.startswith("drift"):
        noise = signal.lfilter([1], [1, -0.8], noise, axis=0)
        noise += np.outer(np.linspace(-2, 2, N_TRIALS), rng.normal(size=N_TARGETS))
    if kind.startswith("repeats"):
        shown = rng.permutation(N_TRIALS) // 3
        texts, noise = [texts[k] for k in shown], noise + 1.5 * rng.normal(size=(80, N_TARGETS))[shown]
    if "runs" in kind:
        options = {"n_runs": 6, "confounds": rng.normal(size=(N_TRIALS, 6)) if "white" in kind else None}
    if "split" in kind:
        splits = np.where(np.arange(N_TRIALS) % (42 if kind == "drift split" else 40) < 12, "test", "train")
    return viewer(noise, Trials(texts, groups, splits=splits), **options)


@pytest.mark.parametrize(
    "kind",
    [
        "white",
        "white runs",
        "white runs split",
        "drift",
        "drift split",
        "passages",
        "passages split",
        "passages mixed runs",
        "repeats runs",
    ],
)
def test_noise_gives_chance(tiny_lm, kind):
    # All targets share a design's accidents, such as two neighbouring topics with a word in common.
    rng, model = np.random.default_rng(0), EncodingModel(tiny_lm, layers=[1])
    tables = [
        model.fit(noise_study(kind, rng)).result_.scores for _ in range(8 if kind == "drift split" else 2)
    ]
    scores, means = pd.concat(tables), pd.Series([table["r"].mean() for table in tables])
    assert abs(means.mean()) < (2.5 * means.sem() if kind == "drift split" else 0.025)
    assert (scores["p"] < 0.05).mean() < 0.08 and 0.1 < (scores["p"] < 0.25).mean() < 0.3
    assert (scores["p_gain"] < 0.05).mean() < 0.08


def topics(rng):
    return [text for k in range(40) for text in sentences(6, k, rng.choice(VOCABULARY, 4, replace=False))]


def test_a_split_through_topics_does_not_learn_their_drift(tiny_lm):
    rng, model = np.random.default_rng(0), EncodingModel(tiny_lm, layers=[1], pooling="mean")
    splits, results = np.where(np.arange(N_TRIALS) % 20 < 4, "test", "train"), []
    for _ in range(12):
        noise = signal.lfilter([1], [1, -0.8], rng.normal(size=(N_TRIALS, 100)), axis=0)
        results.append(model.fit(viewer(noise, Trials(topics(rng), splits=splits))).result_)
    scores = pd.concat(result.scores for result in results)
    assert abs(scores["r"].mean()) < 0.04 and (scores["p"] < 0.05).mean() < 0.08
    assert all("near test trials" in result.exclusions[0].why for result in results)


def test_scattered_test_trials_need_a_random_order():
    rng, splits = np.random.default_rng(0), np.where(np.arange(N_TRIALS) % 5, "train", "test")
    noise = rng.normal(size=(N_TRIALS, 2))
    split = split_trials(viewer(noise, Trials(sentences(N_TRIALS), splits=splits)))
    assert sum(split.fold_sizes) == 192 and not split.exclusions
    with pytest.raises(InputError, match="among training trials with similar texts"):
        split_trials(viewer(noise, Trials(topics(rng), splits=splits)))


def test_what_the_controls_explain_is_no_gain(tiny_lm):
    texts, rng = sentences(N_TRIALS), np.random.default_rng(0)
    bold = np.array([[len(text.split())] for text in texts]) + rng.normal(size=(N_TRIALS, N_TARGETS))
    scores = EncodingModel(tiny_lm, layers=[1]).fit(viewer(bold, texts)).result_.scores
    assert scores["r_baseline"].mean() > 0.75 and (scores["p_gain"] < 0.05).mean() < 0.08


def test_subjects_who_share_sentences_are_not_independent_draws(tiny_lm):
    texts, rng = sentences(150), np.random.default_rng(0)
    shared, names = rng.normal(size=(150, 300)), tuple(map(str, range(300)))
    results = []
    for number in range(6):
        order = rng.permutation(150)
        subject = viewer((shared + 0.3 * rng.normal(size=shared.shape))[order], [texts[k] for k in order])
        regions = replace(subject.regions, names=names, labels=np.arange(300))
        model = EncodingModel(tiny_lm, layers=[1], pooling="mean")
        results.append(model.fit(replace(subject, name=f"s{number}", regions=regions)).result_)
    regions = gather(results, "tiny", model.settings).regions
    assert (regions.loc[regions["subject"] == "group", "p"] < 0.05).mean() < 0.09


def test_repeats_give_the_ceiling(tiny_lm):
    texts = sentences(100) * 3
    scores = (
        EncodingModel(tiny_lm, layers=[1])
        .fit(viewer(responses(tiny_lm, texts, noise=1), texts, 3))
        .result_.scores
    )
    assert scores["ceiling"].mean() == pytest.approx(0.5**0.5, abs=0.03)


@given(seed=st.integers(0, 999), n_runs=st.sampled_from([1, 2, 5]), tested=st.booleans())
def test_nothing_shared_straddles_a_split(seed, n_runs, tested):
    rng, pool = np.random.default_rng(seed), sentences(400)
    spell = [str, str.upper, lambda text: f"“{text.replace(' ', ', ', 1)}!”"]
    texts = [spell[rng.integers(3)](pool[k]) for k in rng.integers(400, size=150)]
    groups, images = (
        np.where(rng.random(150) < 0.3, rng.integers(30, size=150).astype(str), "") for _ in "gi"
    )
    trials = Trials(texts, groups, images, np.where(tested & (np.arange(150) % 30 == 0), "test", "train"))
    split = split_trials(viewer(rng.normal(size=(150, 2)), trials, n_runs))
    for labels in ([text_key(text) for text in texts], groups, images):
        sides = [{labels[row] for row in each.rows} - {""} for each in (*split.training, *split.test)]
        assert sum(map(len, sides)) == len(set().union(*sides))
    assert len(split.training) >= 3 and split.rotating != tested
    assert tested or sum(split.fold_sizes) == 150


def test_a_final_stop_does_not_hide_the_last_word():
    assert text_words('Dr. Li said "no."', True) == ("Dr.", "Li", "said", '"no', '."')
    assert text_words("A red ball.", False) == ("A", "red", "ball.")


def test_too_few_groups_are_refused():
    with pytest.raises(InputError, match="60 training trials in 2 sets"):
        split_trials(viewer(np.eye(60), Trials(sentences(60), ["easy", "hard"] * 30)))


def test_a_bidirectional_model_sees_the_whole_text(tmp_path):
    lm, text = LanguageModel(tiny_model(tmp_path, "bert")), sentences(1)[0]
    [values] = TrialDesigner.of(EncodingModel(lm).source, "mean").text_values("activations", [text], 1)
    whole, left = (
        lm.activations(text.split(), [1], whole_text=each)[1].mean(axis=0) for each in (True, False)
    )
    np.testing.assert_allclose(values, whole, atol=1e-5)
    assert not np.allclose(values, left, atol=1e-5)


def test_encode_and_compare_run_on_a_table_without_a_tr(tiny_lm, tiny_folder, tmp_path, capfd):
    texts = sentences(150)
    rating = np.random.default_rng(0).normal(size=150)
    table = write_trials(tmp_path, responses(tiny_lm, texts, 4), texts, 40, rating=rating)
    options = "-m", tiny_folder, "--features", "activations,surprisal", "--controls", "rating"
    assert brainlm("encode", table, *options, "-o", tmp_path / "out") == 0
    assert read_output(tmp_path / "out/regions.tsv")["q_gain"].max() < 0.01
    page = (tmp_path / "out/report.html").read_text()
    assert "150 trials" in page and "40 test trials were held out" in page and "mean over its words" in page
    assert not any(
        word in page for word in ("Lanczos", "TR 1", "linear trend", "circular shifts of the held")
    )
    assert brainlm("compare", table, "-m", tiny_folder, "-m", "random", "-o", tmp_path / "models") == 0
    models = read_output(tmp_path / "models/models.tsv")
    assert models["r"][0] > models["r"][1] and models["bits_per_word"][0] > 0
    assert read_output(tmp_path / "models/pairs.tsv")["p"].max() < 0.05
    assert brainlm("encode", table, "-m", tiny_folder, "--hrf", "-o", tmp_path / "hrf") == 2
    assert "Drop --hrf" in capfd.readouterr().err
