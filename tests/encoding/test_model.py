from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from brainlm import EncodingModel, InputError, LanguageModel, Transcript, load_model, save_model
from brainlm.encoding.analysis import design_key, equal_designs
from brainlm.encoding.splits import GAP_SECONDS, split_runs
from brainlm.io import scratch
from brainlm.stats.scores import correlation
from tests.studies import TR, response, smooth_noise, story, subject
from tests.tiny_models import tiny_model

REGIONS = ("early", "late", "surprisal", "noise")


def planted(lm, seeds, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    direction = np.random.default_rng(0).normal(size=32)
    stories, bolds = [story(k) for k in seeds], []
    for told in stories:
        layers = lm.activations(told.words)
        drives = [layers[0] @ direction, layers[3] @ direction, lm.surprisal(told.words)]
        signal = [response(told, each - each.mean()) for each in drives] + [np.zeros((120, 1))]
        bolds.append(np.hstack(signal) + noise * smooth_noise(rng, 120, 4))
    return bolds, stories


@pytest.mark.parametrize("n_test", [0, 3])
@pytest.mark.parametrize("hrf", [False, True])
def test_planted_regions_and_layers_are_recovered(tiny_lm, n_test, hrf):
    data = subject(*planted(tiny_lm, range(10)), n_test, names=REGIONS)
    result = EncodingModel(tiny_lm, features=["activations", "surprisal"], hrf=hrf).fit(data).result_
    assert list(result.regions.q_gain < 0.01) == [True, True, True, False]
    curves = result.layers.pivot(index="layer", columns="region", values="r")
    assert (curves.early.idxmax(), curves.late.idxmax()) == (0, 3)
    np.testing.assert_allclose(result.scores.r_gain, result.scores.r - result.scores.r_baseline)


def test_test_runs_choose_nothing(tiny_lm):
    bolds, stories = planted(tiny_lm, range(5))
    one = EncodingModel(tiny_lm).fit(subject(bolds, stories, 1)).readout_
    other = (
        EncodingModel(tiny_lm).fit(subject([*bolds[:-1], bolds[0]], [*stories[:-1], story(99)], 1)).readout_
    )
    assert one.layer == other.layer
    np.testing.assert_array_equal(one.weights, other.weights)


def test_rotation_equals_holding_each_run_out_by_hand(tiny_lm):
    bolds, stories = planted(tiny_lm, range(4), noise=2)
    model = EncodingModel(tiny_lm, features=["surprisal"])
    rotated = model.fit(subject(bolds, stories)).result_.scores
    orders = [np.roll(range(4), k) for k in range(4)]
    by_hand = [
        model.fit(subject([bolds[k] for k in order], [stories[k] for k in order], 1)).result_.scores
        for order in orders
    ]
    np.testing.assert_allclose(
        rotated.r_baseline, np.mean([each.r_baseline for each in by_hand], axis=0), atol=1e-4
    )
    # Features are scaled over all runs in one case and the training runs in the other.
    np.testing.assert_allclose(rotated.r, np.mean([each.r for each in by_hand], axis=0), atol=0.01)


def test_a_saved_model_predicts_a_new_transcript(tiny_lm, tmp_path):
    bolds, stories = planted(tiny_lm, range(6))
    data = subject(bolds, stories, 1, names=REGIONS)
    model = EncodingModel(tiny_lm, features=["activations", "surprisal"]).fit(data)
    save_model(model, tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    held_out = data.runs[-1]
    np.testing.assert_allclose(
        correlation(held_out.bold, loaded.predict(held_out)), model.result_.scores.r, atol=1e-4
    )
    [bold], [new] = planted(tiny_lm, [50])
    assert correlation(bold, loaded.predict(new, TR * np.arange(120)))[2] > 0.7
    assert loaded.predict(new).shape[1] == 4
    assert loaded.readout_.space.target_names == list(REGIONS)
    with pytest.raises(InputError, match="revision"):
        load_model(tmp_path / "model.npz", LanguageModel(tiny_model(tmp_path / "other", seed=1)))


def test_a_second_analysis_never_runs_the_model(tiny_folder, tiny_lm, monkeypatch):
    data = subject(*planted(tiny_lm, range(3)))
    first = EncodingModel(tiny_lm, features=["activations", "entropy"]).fit(data)
    monkeypatch.setattr(LanguageModel, "analyse", None)
    second = EncodingModel(str(tiny_folder), features=["activations", "entropy"]).fit(data)
    pd.testing.assert_frame_equal(first.result_.scores, second.result_.scores)


def retold(transcript, shift=0.0):
    """The same story from another file: other case and punctuation, another clock, and one word misheard."""
    words = [word.capitalize() + "," for word in transcript.words]
    words[40] = "um"
    return Transcript(words, transcript.onsets + shift, transcript.offsets + shift)


def test_a_story_is_never_on_both_sides(tiny_lm):
    rng = np.random.default_rng(0)
    stories = [story(0), story(1), story(2), retold(story(0))]
    bolds = [smooth_noise(rng, 120, 300) for _ in range(3)]
    for n_test in (0, 1):
        result = EncodingModel(tiny_lm, layers=[2]).fit(subject([*bolds, bolds[0]], stories, n_test)).result_
        assert abs(result.scores.r.mean()) < 0.03
    assert any("repeats the story" in each.why for each in result.exclusions)
    with pytest.raises(InputError, match="nothing to train on"):
        split_runs(subject(bolds[:2], [stories[0], stories[3]], 1))


def test_repeats_on_other_clocks_are_cut_at_the_same_words():
    bold = smooth_noise(np.random.default_rng(0), 200, 2)
    data = subject([bold, bold], [story(0, 180), retold(story(0, 180), 30)])
    split = split_runs(data)
    spans = {}
    for segment in split.training:
        spans.setdefault(segment.block, []).extend(
            data.runs[segment.run].times[segment.rows] - 30 * segment.run
        )
    assert len(spans) == len(split.fold_sizes) == 5
    assert all(min(spans[block + 1]) - max(spans[block]) >= GAP_SECONDS for block in range(4))


def test_the_ceiling_is_the_planted_one(tiny_lm):
    rng = np.random.default_rng(0)
    signal = smooth_noise(rng, 120, 400) * np.repeat([1, 0], 200)
    bolds = [signal + smooth_noise(rng, 120, 400) for _ in range(6)]
    data = subject(bolds, [story(1), story(2), *[story(0)] * 4], 4)
    ceiling = EncodingModel(tiny_lm, layers=[1]).fit(data).result_.scores.ceiling
    assert ceiling[:200].mean() == pytest.approx(0.5**0.5, abs=0.03)
    assert 0.3 < ceiling[200:].isna().mean() < 0.7


def test_subjects_fitted_together_get_their_own_results(tiny_lm):
    (one, stories), (other, _) = planted(tiny_lm, range(4)), planted(tiny_lm, range(4), seed=1)
    subjects = [
        subject([b[:, :1] for b in one], stories),
        subject([b[:, 1:] for b in other], stories, name="s2"),
    ]
    assert [len(group) for group in equal_designs(subjects)] == [2]
    assert design_key(subject(one, stories, start=1.0)) != design_key(subjects[0])
    ramp = np.arange(len(one[0]), dtype=float)
    named = (dict(zip(names, (ramp, -ramp), strict=True)) for names in ("ab", "ba"))
    assert len({design_key(subject(one, stories, regressors=each)) for each in named}) == 2
    together = EncodingModel(tiny_lm).fit_together(subjects)
    assert together[0][0].layer != together[1][0].layer
    for data, (readout, result) in zip(subjects, together, strict=True):
        alone = EncodingModel(tiny_lm).fit(data)
        pd.testing.assert_frame_equal(result.scores, alone.result_.scores, rtol=1e-4)
        np.testing.assert_allclose(readout.weights, alone.readout_.weights, atol=1e-5)


def test_arrays_on_disk_give_the_same_scores(tiny_lm, monkeypatch):
    rng = np.random.default_rng(0)
    arguments = [smooth_noise(rng, 120, 1100) for _ in range(3)], [story(k) for k in range(3)]
    model = EncodingModel(tiny_lm, layers=[1, 2])
    in_memory = model.fit(subject(*arguments)).result_.scores
    monkeypatch.setattr(scratch, "IN_MEMORY_BYTES", 0)
    pd.testing.assert_frame_equal(model.fit(subject(*arguments)).result_.scores, in_memory, atol=1e-5)


def test_own_regressors_per_word_and_per_volume(tiny_lm):
    rng = np.random.default_rng(0)
    stories = [story(k, pitch=lambda rng, onsets: rng.normal(size=len(onsets))) for k in range(4)]
    levels = smooth_noise(rng, 122, 4).T
    bolds = [
        np.column_stack([response(told, told.columns["pitch"]), level[:-2]]) + 0.5 * smooth_noise(rng, 120, 2)
        for told, level in zip(stories, levels, strict=True)
    ]
    data = subject(bolds, stories)
    runs = [
        replace(each, run=replace(each.run, regressors={"level": x[2:]}))
        for each, x in zip(data.runs, levels, strict=True)
    ]
    data = replace(data, runs=tuple(runs))
    scores = EncodingModel(tiny_lm, features=["pitch"], controls=["level"]).fit(data).result_.scores
    assert scores.r_gain[0] > 0.6
    assert scores.r_baseline[1] > 0.8
    with pytest.raises(InputError, match="Did you mean 'pitch'"):
        EncodingModel(tiny_lm, features=["pich"]).fit(data)
