import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from brainlm import InputError, check_runs, read_runs, read_transcript
from brainlm.io.datasets import runs_table
from brainlm.io.runs import survey_runs
from tests.commands import brainlm
from tests.recordings import noise, save_surface, save_table, save_textgrid, save_volume, speech

MNI = "space-MNI152NLin2009cAsym_res-2"


@pytest.fixture
def bids(tmp_path):
    """One subject with runs 2 and 10, in two volume spaces and on the surface."""
    root = tmp_path / "study"
    func = root / "derivatives/fmriprep/sub-01/ses-a/func"
    for run in (2, 10):
        words, stem = speech(run), f"sub-01_ses-a_task-story_run-{run}"
        events = {"onset": words.onsets, "duration": 0.1, "word": words.words}
        save_table(root / f"sub-01/ses-a/func/sub-01_ses-a_task-story_run-{run:02}_events.tsv", events)
        for space in (MNI, "space-T1w"):
            save_volume(func / f"{stem}_{space}_desc-preproc_bold.nii.gz", noise(2, 2, 2, 100), tr=1)
            save_volume(func / f"{stem}_{space}_desc-brain_mask.nii.gz", np.arange(8.0).reshape(2, 2, 2) // 5)
        (func / f"{stem}_{MNI}_desc-preproc_bold.json").write_text('{"StartTime": 0.9}')
        for side in "LR":
            save_surface(func / f"{stem}_hemi-{side}_space-fsaverage5_bold.func.gii", noise(100, 5))
        confounds = {"csf": noise(100), "non_steady_state_outlier00": np.eye(100)[0]}
        save_table(func / f"{stem}_desc-confounds_timeseries.tsv", confounds)
    (root / "derivatives/fmriprep/dataset_description.json").write_text("{}")
    (root / "derivatives/fmriprep/task-story_bold.json").write_text('{"RepetitionTime": 2}')
    return root


@pytest.mark.parametrize("inside", ["", "derivatives/fmriprep"])
def test_a_bids_folder_gives_its_runs(bids, inside):
    first, second = read_runs(bids / inside)
    assert (first.subject, first.name, second.name) == (
        "01",
        "ses-a_task-story_run-2",
        "ses-a_task-story_run-10",
    )
    assert (first.tr, first.start, first.censored, first.space.n_targets) == (2, 0.9, (0,), 3)
    assert MNI in first.source and second.transcript.words == speech(10).words


def test_a_lower_sidecar_overrides_a_higher_one(bids):
    root = bids / "derivatives/fmriprep"
    (root / f"task-story_{MNI}_bold.json").write_text('{"RepetitionTime": 3}')
    (root / "sub-01/sub-01_task-story_bold.json").write_text('{"RepetitionTime": 2.1}')
    assert [run.tr for run in read_runs(bids)] == [2.1, 2.1]


def test_the_space_can_be_chosen(bids):
    runs = read_runs(bids, space="fsaverage5")
    assert [run.space.geometry["hemispheres"] for run in runs] == [{"left": 5, "right": 5}] * 2
    with pytest.raises(InputError, match="MNI152NLin2009cAsym_res-2, T1w"):
        read_runs(bids, space="MNI")
    for path in bids.rglob(f"*{MNI}*"):
        path.unlink()
    with pytest.raises(InputError, match="Choose one with --space"):
        read_runs(bids)


def test_a_sidecar_without_entities_applies_to_every_run(bids):
    root = bids / "derivatives/fmriprep"
    (root / "task-story_bold.json").rename(root / "bold.json")
    (root / "old_bold.json").write_text('{"RepetitionTime": 3}')
    assert [run.tr for run in read_runs(bids)] == [2, 2]


def test_slice_timing_without_its_reference_is_noted(bids):
    for path in bids.rglob("*run-2_*preproc_bold.json"):
        path.write_text('{"SliceTimingCorrected": true}')
    first, second = read_runs(bids)
    assert first.start == 0 and ["half a TR" in " ".join(run.notes) for run in (first, second)] == [
        True,
        False,
    ]


def test_runs_and_subjects_that_the_space_lacks_are_named(bids, tiny_folder, tmp_path, capfd):
    name = "sub-02/func/sub-02_task-story_space-T1w_desc-preproc_bold.nii.gz"
    save_volume(bids / "derivatives/fmriprep" / name, noise(2, 2, 2, 100))
    next(bids.rglob(f"*run-2_{MNI}_desc-preproc_bold.nii.gz")).unlink()
    with pytest.warns(UserWarning) as caught:
        assert len(read_runs(bids)) == 1
    sentences = [str(each.message) for each in caught]
    assert "run ses-a_task-story_run-2 was left out" in sentences[0]
    assert "Subject 02 lacks BOLD in the space MNI152NLin2009cAsym_res-2" in sentences[1]
    with pytest.raises(InputError, match="Subject 02 lacks BOLD"):
        read_runs(bids, ["sub-02"])
    study = tmp_path / "study.toml"
    study.write_text(f'models = ["{tiny_folder}"]\n[data]\npath = "{bids}"\n[encode]\nlayers = [1]\n')
    for command, *options in (
        ("runs", bids),
        ("check", bids),
        ("encode", bids, "-m", tiny_folder, "--layers", 1),
        ("run", study),
    ):
        assert brainlm(command, *options, "-o", tmp_path / command) == 0
        shown = [capfd.readouterr().err, *map(Path.read_text, tmp_path.glob(f"{command}/report.html"))]
        assert all(sentence in text for sentence in sentences for text in shown), command


def test_a_run_without_its_confounds_is_doubted(bids):
    next(bids.rglob("*run-2_desc-confounds*")).unlink()
    (warning,) = check_runs(read_runs(bids), headers_only=True).warnings
    assert "run-2 has no confounds" in warning


def test_the_printed_table_reads_back(bids, capfd):
    assert brainlm("runs", bids) == 0
    printed = capfd.readouterr().out
    (bids / "runs.tsv").write_text(printed)
    assert [run.start for run in read_runs(bids / "runs.tsv")] == [0.9, 0.9]
    (bids / "runs.tsv").write_text(printed.replace("0.9\t", "5\t"))
    assert brainlm("runs", bids, "-o", bids.parent / "edited.tsv") == 0
    assert [run.start for run in read_runs(bids) + read_runs(bids.parent / "edited.tsv")] == [5] * 4


def test_transcripts_are_asked_for_and_never_guessed(tmp_path, capfd):
    name = "sub-EN057_task-lppEN_run-1_space-MNIColin27_desc-preproc_bold.nii.gz"
    save_volume(tmp_path / "derivatives/sub-EN057/func" / name, noise(2, 2, 2, 100))
    save_textgrid(tmp_path / "annotation/EN/lppEN_section1.TextGrid", speech())
    events = {"onset": [15], "duration": [422], "trial_type": ["story"]}
    save_table(tmp_path / "sub-EN057/func/sub-EN057_task-lppEN_run-1_events.tsv", events)
    assert runs_table(tmp_path)["transcript"].tolist() == [""]
    assert brainlm("runs", tmp_path) == 0
    assert "which transcript" in capfd.readouterr().err
    with pytest.raises(InputError, match="which transcript"):
        read_runs(tmp_path)


def test_other_folders_are_refused(tmp_path):
    with pytest.raises(InputError, match="neither a BIDS dataset"):
        read_runs(tmp_path)
    save_volume(tmp_path / "sub-01/func/sub-01_task-a_bold.nii", noise(2, 2, 2, 5))
    with pytest.raises(InputError, match="only raw BOLD"):
        read_runs(tmp_path)


def save_story(root, story, **arrays):
    (root / "derivative/preprocessed_data/UTS01").mkdir(parents=True, exist_ok=True)
    with h5py.File(root / f"derivative/preprocessed_data/UTS01/{story}.hf5", "w") as file:
        file.update(arrays)


def test_repeats_of_the_lebel_layout_become_test_runs(tmp_path):
    repeats = noise(2, 90, 7)
    save_story(tmp_path, "souls", data=noise(90, 7))
    save_story(tmp_path, "smoke", data=repeats.mean(axis=0), individual_repeats=repeats)
    for story in ("souls", "smoke"):
        save_textgrid(tmp_path / f"derivative/TextGrids/{story}.TextGrid", speech(len(story)))
    (tmp_path / "derivative/preprocessed_data/UTS02").mkdir()
    (tmp_path / "derivative/preprocessed_data/UTS02/souls.hf5").symlink_to("../annex")
    runs = read_runs(tmp_path, ["UTS01"])
    assert [(run.name, run.split, run.start, run.tr) for run in runs] == [
        ("smoke_repeat-1", "test", 11, 2),
        ("smoke_repeat-2", "test", 11, 2),
        ("souls", "train", 11, 2),
    ]
    np.testing.assert_array_equal(runs[1].load(), repeats[1])
    with pytest.raises(InputError, match="not downloaded"):
        read_runs(tmp_path)


def test_the_lebel_timing_fits_the_real_lengths_and_alignments(real_data, tmp_path):
    lengths = json.loads((real_data / "formats/lebel/respdict.json").read_text())
    save_story(tmp_path, "souls", data=noise(lengths["souls"] - 20, 3))
    (tmp_path / "derivative/TextGrids").symlink_to(real_data / "lebel/textgrids")
    (run,) = read_runs(tmp_path)
    assert run.times[-1] == pytest.approx(read_transcript(run.transcript.source).offsets[-1], abs=10)


def recipe(title):
    """The script under a heading of the manual."""
    page = (Path(__file__).parents[2] / "docs/your-data.md").read_text(encoding="utf-8")
    return page.partition(f"### {title}")[2].partition("```py\n")[2].partition("```")[0]


def test_the_recipe_for_le_petit_prince(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for run, n_volumes in enumerate([282, 298, 340, 303, 265, 343, 325, 292, 368], 8):
        name = f"sub-EN058_task-lppEN_run-{run:02}_space-MNIColin27_desc-preproc_bold.nii.gz"
        save_volume(tmp_path / "ds003643/derivatives/sub-EN058/func" / name, noise(1, 1, 1, n_volumes))
    (tmp_path / "ds003643/annotation").mkdir()
    (tmp_path / "ds003643/annotation/EN").symlink_to(real_data / "formats/lpp")
    exec(recipe("Le Petit Prince"), {})
    runs, _ = survey_runs("lpp.tsv")  # Three of the nine TextGrids are at hand.
    assert [run.name[-2:] for run in runs] == ["08", "10", "16"]
    assert all(0 < 2 * run.n_volumes - run.transcript.offsets[-1] < 12 for run in runs)


def test_the_recipe_for_narratives(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root, stem = tmp_path / "narratives", "sub-001/func/sub-001_task-pieman_run-1"
    save_volume(
        root / f"derivatives/fmriprep/{stem}_{MNI}_desc-preproc_bold.nii.gz", noise(1, 1, 1, 30), tr=1.5
    )
    for name, source in (
        (f"{stem}_events.tsv", "bids/sub-001_task-pieman_run-1_events.tsv"),
        ("stimuli/gentle/pieman/align.json", "gentle/forced-harvard-sentences-list30.json"),
    ):
        (root / name).parent.mkdir(parents=True)
        (root / name).symlink_to(real_data / "formats" / source)
    exec(recipe("Narratives"), {})
    (run,) = read_runs("pieman.tsv")
    assert (run.tr, run.start, run.transcript.words[8]) == (1.5, 0, "horn.")
