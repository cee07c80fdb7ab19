import json

import nibabel
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brainlm.cli.main import main
from brainlm.io.runs import read_runs
from brainlm.lm.model import LanguageModel
from brainlm.lm.training import TrainingSettings, train
from brainlm.simulation.anatomy import grey_matter, plant_regions
from brainlm.simulation.dataset import simulate_dataset, time_stories
from brainlm.simulation.noise import background
from brainlm.simulation.settings import SimulationSettings
from brainlm.simulation.speech import time_like_speech
from brainlm.study.sample import is_simulated, sample_folder
from brainlm.study.simulate import write_simulation

STORIES = sorted((sample_folder() / "stories").glob("*.txt"))
FOLLOWERS = ["early_layer", "middle_layer", "late_layer", "surprisal"]


def status(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


def encoded(data, out, *options):
    """regions.tsv by subject and region, and each subject's and region's best layer."""
    atlas = ["--atlas", data / "atlas.nii.gz", "--labels", data / "labels.tsv"]
    assert status("encode", data / "runs.tsv", *atlas, "-o", out, *options) == 0
    regions = pd.read_csv(out / "regions.tsv", sep="\t", index_col=["subject", "region"])
    layers = pd.read_csv(out / "layers.tsv", sep="\t")
    return regions, layers.pivot(index=["subject", "region"], columns="layer", values="r").idxmax(axis=1)


@pytest.mark.parametrize("filtered", [False, True])
def test_gpt2_recovers_what_another_model_planted_in_the_sample(real_data, tmp_path, filtered):
    truth = json.loads((sample_folder() / "truth.json").read_text())
    assert "gpt2" not in truth["model"]["name"]
    regions, best = encoded(sample_folder(), tmp_path, *([] if filtered else ["--high-pass", 0]))
    for subject in (*truth["subjects"], "group"):
        own = regions.loc[subject]
        assert (own["q_gain"][FOLLOWERS] < 0.05).all()
        assert (own["q_gain"][["word_rate", "noise"]] > 0.05).all()
        assert own["q"]["word_rate"] < 0.001
        assert (own["ceiling"][FOLLOWERS] > 0.5).all()
        early, middle, late = best[subject][FOLLOWERS[:3]]
        # After the default high-pass, one subject's early curve is flat to .003 from layer 1 to layer 4.
        margin = 2 if filtered and subject != "group" else 3
        assert early + margin <= middle <= late - margin


def test_a_tiny_model_recovers_its_own_layers(tiny_folder, tmp_path):
    data = tmp_path / "data"
    assert status("simulate", "-m", tiny_folder, "--n-subjects", 1, "--voxel-size", 16, "-o", data) == 0
    planted = json.loads((data / "truth.json").read_text())["regions"]
    regions, best = encoded(data, tmp_path / "out", "-m", tiny_folder, "--features", "activations,surprisal")
    assert (regions["q_gain"]["sim01"][FOLLOWERS] < 0.01).all()
    assert (regions["r_gain"]["sim01"][["word_rate", "noise"]] < 0.02).all()
    assert (
        list(best["sim01"][FOLLOWERS[:3]]) == [planted[name]["layer"] for name in FOLLOWERS[:3]] == [0, 2, 3]
    )


def test_files_hold_the_simulation_and_repeat_exactly(tiny_lm, tmp_path):
    texts = {path.stem: path.read_text()[:600] for path in STORIES[:2]}
    contents = []
    for name, seed in (("other", 1), ("again", 0), ("first", 0)):
        settings = SimulationSettings(n_subjects=1, voxel_size=20, tr=1.5, seed=seed)
        simulation = simulate_dataset(time_stories(texts, seed), tiny_lm, settings)
        (folder := tmp_path / name).mkdir()
        write_simulation(simulation, folder)
        contents.append([path.read_bytes() for path in sorted(folder.rglob("*.*"))])
    assert contents[0] != contents[1] == contents[2]
    for read, made in zip(read_runs(folder / "runs.tsv"), simulation.runs, strict=True):
        assert (read.subject, read.name, read.split) == (made.subject, made.name, made.split)
        assert read.transcript.words == made.transcript.words
        np.testing.assert_array_equal(read.load(), made.load())
        np.testing.assert_allclose(read.times, made.times)
        np.testing.assert_allclose(read.space.affine, made.space.affine)


@pytest.mark.parametrize(
    ("texts", "options", "cause"),
    [
        ({"a.txt": 60}, [], "two or more texts"),
        ({"a.txt": 60, "b.txt": 5}, [], "b: 5 words are too few"),
        ({"a.txt": 60, "a.md": 60}, [], "same name"),
        ({"b_1.txt": 60, "b.txt": 60}, [], "same name"),
        ({}, ["missing.txt"], "no such file"),
        ({}, ["--signal", 1], "--signal"),
    ],
)
def test_bad_input_is_refused_before_the_model_is_sought(tmp_path, capsys, texts, options, cause):
    for name, n_words in texts.items():
        (tmp_path / name).write_text("word " * n_words)
    paths = [tmp_path / name for name in texts]
    assert status("simulate", *paths, *options, "-m", tmp_path / "none", "-o", tmp_path / "out") == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_sample_is_small_and_labelled(tmp_path):
    folder = sample_folder()
    assert sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) < 8e6
    assert is_simulated(folder / "runs.tsv")
    assert not is_simulated(tmp_path / "runs.tsv")
    runs = pd.read_csv(folder / "runs.tsv", sep="\t")
    for name in (*runs["bold"], "mask.nii.gz", "atlas.nii.gz"):
        assert b"Simulated" in nibabel.load(folder / name).header["descrip"].item()


@given(st.integers(0, 2**32))
def test_speech_has_a_speakers_pace_and_no_overlap(seed):
    story = time_like_speech(STORIES[0].read_text(), np.random.default_rng(seed))
    assert 120 < 60 * len(story) / story.offsets[-1] < 200
    assert (story.offsets > story.onsets).all()
    assert (story.onsets[1:] >= story.offsets[:-1] - 0.0011).all()


def test_words_lose_only_their_outer_punctuation():
    story = time_like_speech(
        '"Don’t!" — I paid 1,200.50 (twenty-two) at the café. ' * 7, np.random.default_rng(0)
    )
    assert story.words[:8] == ("don’t", "i", "paid", "1,200.50", "twenty-two", "at", "the", "café")


def test_the_noise_is_correlated_in_time_and_space():
    space = grey_matter(9)
    assert plant_regions(space).sizes.min() > 80
    noise = background(space, 200, 2.0, np.random.default_rng(0))
    neighbours = np.flatnonzero(np.diff(space.indices) == 1)
    assert noise.var() == pytest.approx(1, abs=0.1)
    assert np.mean(noise[1:] * noise[:-1]) == pytest.approx(0.4, abs=0.06)
    assert 0.25 < np.mean(noise[:, neighbours] * noise[:, neighbours + 1]) < 0.6


def test_a_model_without_blocks_can_be_simulated_from(tmp_path):
    stories = time_stories({path.stem: path.read_text(encoding="utf-8")[:900] for path in STORIES[:2]})
    settings = TrainingSettings(kind="embeddings", epochs=1, n_units=4)
    train([story.words for story in stories.values()], settings).model.write(tmp_path)
    simulation = simulate_dataset(stories, LanguageModel(tmp_path), SimulationSettings(voxel_size=20))
    assert simulation.truth["regions"]["late_layer"]["layer"] == 0
    assert np.isfinite(simulation.runs[0].load()).all()
