import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import make_first_level_design_matrix

from brainlm import InputError, check_runs, load_subjects, prepare_subject, read_runs, read_trials
from tests.trial_studies import sentences, write_trials

TEXTS = ["Well, it rained.", 'She said "no".', "None", "The café; closed."]


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("header", ["text", "Sentence"])
def test_sentences_survive_any_separator(tmp_path, separator, header):
    table = pd.DataFrame({header: TEXTS, "Passage": ["01", "01", "1", "n/a"], "rating": [1, 2, 3, 4]})
    table.to_csv(tmp_path / "trials.csv", sep=separator, index=False, encoding="utf-8-sig")
    trials = read_trials(tmp_path / "trials.csv")
    assert (list(trials.texts), trials.groups) == (TEXTS, ("01", "01", "1", ""))
    assert trials.columns["rating"].tolist() == [1, 2, 3, 4]


def test_two_spellings_of_a_path_are_one_picture(tmp_path):
    (tmp_path / "pictures").mkdir()
    (tmp_path / "pictures/a.png").write_text("")
    (tmp_path / "t.tsv").write_text("text\timage\nA\tpictures/a.png\nB\t.\\pictures\\a.png\nC\tnsd-17\n")
    assert read_trials(tmp_path / "t.tsv").images == (str(tmp_path / "pictures/a.png"),) * 2 + ("nsd-17",)


def test_trials_lose_their_mean_but_keep_their_drift(tmp_path):
    bold = np.column_stack([np.arange(300.0), np.cos(np.arange(300) / 50)])
    runs = read_runs(write_trials(tmp_path, bold, sentences(300)))
    expected = (bold - bold.mean(axis=0)) / bold.std(axis=0, ddof=1)
    np.testing.assert_allclose(prepare_subject(runs).runs[0].bold[:, :], expected, atol=1e-4)
    check = check_runs(runs)
    assert not check.problems and not check.warnings


@pytest.mark.parametrize(
    ("shape", "table", "message"),
    [
        ((5, 3), "text\na\nb\nc\nd\n", "lists 4 trials, but .* has 5 rows"),
        ((3, 4), "text\na\nb\nc\nd\n", "transposed"),
        ((2, 3), "item\tlength\na\t1\nb\t2\n", "no column 'text'"),
        ((2, 3), "text\tsplit\na\ttrain\nb\tdev\n", "`split` is 'dev' for trial 2"),
    ],
)
def test_bad_trials_are_refused(tmp_path, shape, table, message):
    np.save(tmp_path / "bold.npy", np.ones(shape))
    (tmp_path / "trials.tsv").write_text(table)
    (tmp_path / "runs.tsv").write_text("bold\ttrials\nbold.npy\ttrials.tsv\n")
    with pytest.raises(InputError, match=message):
        read_runs(tmp_path)


def test_one_table_holds_one_design():
    table = pd.DataFrame({"bold": ["a.npy", "b.npy"], "trials": ["a.tsv", ""], "transcript": ["", "b.tsv"]})
    with pytest.raises(InputError, match="both transcripts and trials"):
        read_runs(table)


def raw_run(folder, spacing=8.0, scale=1):
    """Planted responses to 40 sentences, beside button presses, drift and a constant and a missing target."""
    rng, times = np.random.default_rng(0), 2.0 * np.arange(180)
    onsets = 4 + spacing * (np.arange(40) + rng.uniform(0, 0.3, 40))
    events = pd.DataFrame({"onset": [*onsets, *(onsets[::4] + 3.5)], "duration": [2.0] * 40 + [0.5] * 10})
    kinds = [f"t{k:02}" for k in range(40)] + ["u"] * 10
    design = make_first_level_design_matrix(times, events.assign(trial_type=kinds), "spm", drift_model=None)
    planted = rng.normal(size=(40, 6))
    bold = design.to_numpy()[:, :41] @ np.vstack([planted, np.full(6, 20)]) + 1000 + times[:, None] / 50
    bold += 0.01 * rng.normal(size=bold.shape)
    bold[:, 4], bold[7, 5] = 1000.1, np.nan
    np.save(folder / "bold.npy", bold)
    events = events.assign(onset=scale * (events["onset"] - 4), text=sentences(40) + ["n/a"] * 10)
    events.sort_values("onset").to_csv(folder / "events.tsv", sep="\t", index=False)
    (folder / "runs.tsv").write_text("bold\tevents\ttr\tstimulus_onset\nbold.npy\tevents.tsv\t2\t4\n")
    return planted[:, :4]


def test_the_glm_recovers_planted_responses(tmp_path):
    planted = raw_run(tmp_path)
    [scan] = read_runs(tmp_path)
    [run] = prepare_subject([scan]).runs
    assert run.run.estimated and list(run.run.trials.texts) == sentences(40)
    expected = (planted - planted.mean(axis=0)) / planted.std(axis=0, ddof=1)
    np.testing.assert_allclose(run.bold[:, :], expected, atol=0.15)

    [censored] = prepare_subject([replace(scan, censored=tuple(range(40, 52)))]).runs
    assert 35 <= len(censored.volumes) < 40
    assert np.corrcoef(censored.bold[:, :][:, 0], planted[censored.volumes, 0])[0, 1] > 0.98


def test_a_raw_run_without_confounds_is_doubted_and_an_atlas_may_be_a_path(tmp_path):
    raw_run(tmp_path)
    shutil.copy(tmp_path / "bold.npy", tmp_path / "copy.npy")
    pd.DataFrame({"x": np.random.default_rng(1).normal(size=180)}).to_csv(tmp_path / "c.tsv", index=False)
    np.save(tmp_path / "atlas.npy", [1, 1, 2, 2, 2, 2])
    rows = {"bold": ["bold.npy", "copy.npy"], "confounds": ["c.tsv", ""], "events": "events.tsv", "tr": 2}
    pd.DataFrame(rows).to_csv(tmp_path / "runs.tsv", sep="\t", index=False)
    with pytest.warns(UserWarning, match="run copy has no confounds"):
        [subject] = load_subjects(tmp_path, atlas=tmp_path / "atlas.npy")
    assert subject.regions.names == ("1", "2")


@pytest.mark.filterwarnings("ignore:Matrix is singular")
def test_events_that_cannot_be_estimated_are_refused(tmp_path):
    raw_run(tmp_path, scale=1000)
    with pytest.raises(InputError, match=r"events.tsv, line 2: its response lies outside the run"):
        read_runs(tmp_path)
    raw_run(tmp_path, spacing=1.0)
    with pytest.raises(InputError, match="cannot tell apart"):
        prepare_subject(read_runs(tmp_path))
