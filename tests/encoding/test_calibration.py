"""On noise, r is about 0 and about 5% of p-values fall under .05."""

import numpy as np
import pandas as pd
import pytest

from brainlm import EncodingModel, Run, Trials, prepare_subject
from brainlm.encoding.analysis import gather
from tests.studies import response, smooth_noise, story, subject
from tests.trial_studies import responses, sentences, viewer

DESIGNS = {"split": (5, 1, 120), "rotating": (5, 0, 120), "blocks": (1, 0, 360)}


def assert_calibrated(scores, exact=True):
    assert (scores[["p", "p_gain"]] < 0.05).mean().max() < 0.07
    if exact:
        assert (scores.p < 0.05).mean() > 0.03
        assert (scores.p_gain < 0.05).mean() > 0.015
    assert (scores[["p", "p_gain"]] < 0.001).mean().max() < 0.004
    assert (scores[["q", "q_gain"]] < 0.05).mean().max() < 0.002


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("width", [0.7, 2.5])
@pytest.mark.parametrize("feature", ["activations", "position"])
def test_smooth_noise(tiny_lm, design, width, feature):
    n_runs, n_test, n_volumes = DESIGNS[design]
    rng = np.random.default_rng(0)
    stories = [story(k, n_volumes, position=lambda rng, onsets: np.sin(onsets / 20)) for k in range(n_runs)]
    bolds = [smooth_noise(rng, n_volumes, 2000, width) for _ in stories]
    model = EncodingModel(tiny_lm, features=[feature], layers=[1, 2]).fit(subject(bolds, stories, n_test))
    assert abs(model.result_.scores.r.mean()) < 0.03
    # The shifts of a slow sine have a shorter tail than a Gaussian, so its test errs on the safe side.
    assert_calibrated(model.result_.scores, exact=feature != "position")


@pytest.mark.parametrize("design", DESIGNS)
def test_many_confounds_do_not_narrow_the_null(tiny_lm, design):
    n_runs, n_test, n_volumes = DESIGNS[design]
    rng = np.random.default_rng(1)
    stories = [story(k, n_volumes) for k in range(n_runs)]
    bolds = [smooth_noise(rng, n_volumes, 2000) for _ in stories]
    confounds = smooth_noise(rng, n_volumes, n_volumes // 4)
    model = EncodingModel(tiny_lm, layers=[2]).fit(subject(bolds, stories, n_test, confounds=confounds))
    assert abs(model.result_.scores.r.mean()) < 0.015
    # With more confounds than a block has volumes, the test errs on the safe side.
    assert_calibrated(model.result_.scores, exact=design != "blocks")


def test_cleaning_a_cut_run_does_not_lift_r(tiny_lm):
    rng, model, scores = np.random.default_rng(4), EncodingModel(tiny_lm, layers=[2]), []
    for k in range(6):
        noise, confounds = smooth_noise(rng, 360, 200, 2.5), smooth_noise(rng, 360, 60)
        scores.append(model.fit(subject([noise], [story(k, 360)], confounds=confounds)).result_.scores)
    assert (pd.concat(scores)[["r", "r_baseline"]].mean().abs() < 0.012).all()


@pytest.mark.parametrize("split", [False, True])
def test_cleaning_runs_that_share_stimuli_does_not_lift_r(tiny_lm, split):
    rng, model, scores = np.random.default_rng(5), EncodingModel(tiny_lm, layers=[2], pooling="mean"), []
    for k in range(8):
        shown = rng.permutation(240) % 60
        noise = rng.normal(size=(240, 100)) + 1.5 * rng.normal(size=(60, 100))[shown]
        splits = np.where(shown < 15, "test", "train") if split else ()
        trials = Trials(np.array(sentences(60, k))[shown].tolist(), splits=splits)
        data = viewer(noise, trials, n_runs=6, confounds=rng.normal(size=(240, 10)))
        scores.append(model.fit(data).result_.scores)
    assert abs(pd.concat(scores).r.mean()) < 0.015


def test_cleaning_does_not_carry_left_out_repeats_of_test_stimuli_into_training():
    rng, model, scores = np.random.default_rng(7), EncodingModel("random:100", pooling="mean"), []
    for k in range(8):
        repeats = [[*range(40 + 25 * run, 65 + 25 * run), *rng.permutation(40)[:15]] for run in range(5)]
        shown = np.concatenate([*map(rng.permutation, repeats), np.arange(40)])
        noise = rng.normal(size=(240, 100)) + 1.5 * rng.normal(size=(165, 100))[shown]
        trials = Trials(np.array(sentences(165, k))[shown].tolist(), splits=["train"] * 200 + ["test"] * 40)
        scores.append(
            model.fit(viewer(noise, trials, 6, confounds=rng.normal(size=(240, 10)))).result_.scores
        )
    assert abs(pd.concat(scores).r.mean()) < 0.02


def test_repeats_and_the_order_shown_do_not_narrow_the_preferred_layer(tiny_lm):
    rng, texts, parts = np.random.default_rng(8), np.array(sentences(104)), []
    bold, model = responses(tiny_lm, texts.tolist()), EncodingModel(tiny_lm, layers=[1, 2], pooling="mean")
    for tested in (np.arange(40, 104), 40 + rng.permutation(320) % 64):
        runs = [
            Run.from_trials(split, bold[rows], Trials(texts[rows].tolist()), split=split)
            for split, rows in (("train", np.arange(40)), ("test", tested))
        ]
        parts.append(model.fit(prepare_subject(runs)).result_.tables["stretches"].r)
    np.testing.assert_allclose(*parts, atol=1e-5)


def test_a_control_that_is_nearly_a_confound_costs_little(tiny_lm):
    rng, told = np.random.default_rng(6), story(0, 360)
    bold = response(told, np.ones(len(told)), 360) + smooth_noise(rng, 360, 50)
    drift = np.linspace(0, 1, 360) ** 2 + 1e-2 * smooth_noise(rng, 360, 1)[:, 0]
    data = subject([bold], [told], regressors={"drift": drift}, confounds=smooth_noise(rng, 360, 6))
    plain, beside = (
        EncodingModel(tiny_lm, layers=[2], controls=controls).fit(data).result_.scores.r.mean()
        for controls in ([], ["drift"])
    )
    assert beside > plain - 0.07 > 0.4


@pytest.mark.parametrize("design", DESIGNS)
def test_word_rate_alone_passes_p_but_gains_nothing(tiny_lm, design):
    n_runs, n_test, n_volumes = DESIGNS[design]
    rng = np.random.default_rng(2)
    stories = [story(k, n_volumes) for k in range(n_runs)]
    bolds = [
        response(each, np.ones(len(each)), n_volumes) + smooth_noise(rng, n_volumes, 1000) for each in stories
    ]
    scores = EncodingModel(tiny_lm, layers=[2]).fit(subject(bolds, stories, n_test)).result_.scores
    assert (scores.q < 0.05).mean() > 0.95
    assert (scores.p_gain < 0.05).mean() < 0.07


def test_subjects_who_share_a_response_are_not_independent_evidence(tiny_lm):
    rng = np.random.default_rng(3)
    told, shared = story(0, 360), 1.5 * smooth_noise(rng, 360, 400)
    names = tuple(f"region{k}" for k in range(400))
    subjects = [
        subject([shared + smooth_noise(rng, 360, 400)], [told], name=f"s{k}", names=names) for k in range(8)
    ]
    model = EncodingModel(tiny_lm, layers=[2])
    regions = gather([result for _, result in model.fit_together(subjects)], "tiny", model.settings).regions
    group = regions[regions.subject == "group"]
    assert (group.n_subjects == 8).all()
    assert (group.r / group.r_sem > 1.9).mean() > 0.15  # What a t-test across subjects would claim.
    assert (group.p < 0.05).mean() < 0.075
    assert (group.p_gain < 0.05).mean() < 0.075
