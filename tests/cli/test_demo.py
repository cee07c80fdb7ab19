"""The demo without a network, and the encoding of real recordings."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from brainlm import EncodingModel, load_subjects, sample_folder
from brainlm.encoding.analysis import gather
from tests.commands import brainlm, read_output


def test_offline_the_demo_says_what_to_do_and_runs_on_a_trained_model(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}

    def demo(*options):
        command = [sys.executable, "-m", "brainlm", "demo", "-o", tmp_path / "demo", *options]
        return subprocess.run(command, env=offline, capture_output=True, text=True)

    refused = demo()
    assert refused.returncode == 2
    assert "brainlm train" in refused.stderr
    assert brainlm("train", "ngram", *sample_folder().glob("stories/*.txt"), "-o", tmp_path / "model") == 0
    done = demo("-m", tmp_path / "model")
    assert done.returncode == 0, done.stderr
    report = (tmp_path / "demo/report.html").read_text()
    assert all(
        title in report for title in ("Encoding: Summary", "Decoding: Summary", "Reading: ", "Simulated")
    )


def test_alice_has_six_regions_for_27_subjects(real_data, tiny_folder, tmp_path, capsys):
    assert (
        brainlm("encode", real_data / "alice/runs.tsv", "-m", tiny_folder, "--layers", 2, "-o", tmp_path) == 0
    )
    assert "s33" in capsys.readouterr().err
    group = read_output(tmp_path / "regions.tsv").query("subject == 'group'")
    assert list(group.region) == ["LATL", "RATL", "LPTL", "LIPL", "LPreM", "LIFG"]
    assert (group.n_subjects == 27).all()
    assert (group.r_baseline > 0).all()


def test_random_word_features_on_alice_are_rarely_significant(real_data, tiny_lm):
    with pytest.warns(UserWarning, match="s33 has no usable target"):
        subjects, rng = load_subjects(real_data / "alice/runs.tsv")[:12], np.random.default_rng(0)
    model, told, significant = (
        EncodingModel(tiny_lm, features=["random"]),
        subjects[0].runs[0].run.transcript,
        [],
    )
    for _ in range(25):
        random = replace(told, columns={"random": rng.normal(size=len(told))})
        runs = [replace(each.runs[0], run=replace(each.runs[0].run, transcript=random)) for each in subjects]
        results = [
            model.fit(replace(each, runs=(run,))).result_ for each, run in zip(subjects, runs, strict=True)
        ]
        significant += list(gather(results, "random", model.settings).regions.p_gain[-6:] < 0.05)
    assert np.mean(significant) < 0.1
