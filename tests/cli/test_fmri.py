"""`encode` and `decode`, from files to files."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from brainlm import load_model, sample_folder
from tests.commands import brainlm, read_output
from tests.studies import listening, write_runs

SEARCH = ("--layers", 1, "--context", 24, "--beam", 3, "--embedder", "words")


@pytest.fixture(scope="module")
def table(tiny_lm, tmp_path_factory):
    return write_runs(tmp_path_factory.mktemp("study"), *listening(tiny_lm, n_stories=5), subject="01")


@pytest.fixture(scope="module")
def fitted(table, tiny_folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("decoded")
    assert brainlm("decode", table, "-m", tiny_folder, *SEARCH, "-o", out) == 0
    return out


def edited(table, name, change):
    rows = pd.read_csv(table, sep="\t", dtype=str)
    change(rows).to_csv(table.with_name(name), sep="\t", index=False)
    return table.with_name(name)


def test_encode_writes_its_tables_maps_and_report(tiny_folder, tmp_path):
    sample = sample_folder()
    regions = ("--atlas", sample / "atlas.nii.gz", "--labels", sample / "labels.tsv")
    assert (
        brainlm("encode", sample / "runs.tsv", *regions, "-m", tiny_folder, "--layers", "0,2", "-o", tmp_path)
        == 0
    )
    scores, regions = read_output(tmp_path / "scores.tsv"), read_output(tmp_path / "regions.tsv")
    assert {
        "target",
        "region",
        "layer",
        "r",
        "r_baseline",
        "r_gain",
        "p",
        "q",
        "p_gain",
        "q_gain",
        "ceiling",
    } < set(scores)
    assert list(regions.subject.unique()) == ["sim01", "sim02", "group"]
    assert set(read_output(tmp_path / "layers.tsv").layer) == {0, 2}
    own, image = scores[scores.subject == "sim01"], nib.load(tmp_path / "sim01_r.nii.gz")
    voxels = tuple(own.target.str.split("_", expand=True).astype(int).to_numpy().T)
    np.testing.assert_allclose(image.get_fdata()[voxels], own.r, atol=1e-6)
    assert load_model(tmp_path / "sim01_model.npz").readout_.weights.shape[1] == len(own)
    assert "Simulated" in (tmp_path / "report.html").read_text()
    record = json.loads((tmp_path / "provenance.json").read_text())
    assert record["settings"]["layers"] == [0, 2]
    assert str(sample / "runs.tsv") in record["inputs"]


def test_encode_repeats_itself_and_keeps_labels_as_text(table, tiny_folder, tmp_path):
    hostile = edited(table, "hostile.tsv", lambda rows: rows.assign(subject="../<script>x"))
    for out in ("one", "two"):
        assert brainlm("encode", hostile, "-m", tiny_folder, "-o", tmp_path / out) == 0
    assert {path.name for path in tmp_path.iterdir()} == {"one", "two"}
    assert (tmp_path / "one/provenance.json").read_text() == (tmp_path / "two/provenance.json").read_text()
    assert "<script>x" not in (tmp_path / "one/report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--layers", "9"), "Choose from: 0, 1, 2, 3"),
        (("--layers", "x"), "--layers"),
        (("--features", "surprizal"), "Did you mean 'surprisal'"),
        (("--subject", "1"), "Choose from: 01"),
        (("--hrf", "--delays", "2"), "not both"),
        (("--language", "xx"), "No word frequencies"),
        (("--device", "cuda:99"), "--device cpu"),
    ],
)
def test_bad_options_are_refused(table, tiny_folder, tmp_path, capsys, options, message):
    assert brainlm("encode", table, "-m", tiny_folder, *options, "-o", tmp_path / "out") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_decode_writes_words_scores_and_a_report(fitted):
    assert list(read_output(fitted / "01_run4.tsv")) == ["word", "onset", "offset", "confidence"]
    scores = read_output(fitted / "scores.tsv").set_index("metric")
    assert {"wer", "bleu1", "bertscore", "similarity"} < set(scores.index)
    assert scores.p.identification < 0.05
    assert "better than chance in 1 of 1" in (fitted / "report.html").read_text()


def test_a_fitted_decoder_decodes_a_run_without_a_transcript_the_same(table, fitted, tmp_path):
    blind = edited(table, "blind.tsv", lambda rows: rows.tail(1).drop(columns=["transcript", "split"]))
    assert brainlm("decode", blind, "--fitted", fitted, "-o", tmp_path) == 0
    assert (tmp_path / "01_run4.tsv").read_text() == (fitted / "01_run4.tsv").read_text()
    assert not (tmp_path / "scores.tsv").exists()


def test_a_training_story_is_not_scored(table, fitted, tmp_path):
    assert (
        brainlm("decode", table, "--fitted", fitted, "--run", "run0", "--embedder", "words", "-o", tmp_path)
        == 0
    )
    assert not (tmp_path / "scores.tsv").exists()
    assert "trained on this story" in (tmp_path / "exclusions.tsv").read_text()


def test_decode_names_a_subject_it_skips_and_a_cleaning_it_overrules(table, fitted, tmp_path, capsys):
    two = edited(table, "two.tsv", lambda rows: pd.concat([rows, rows.head(1).assign(subject="02")]))
    options = "--fitted", fitted, "--embedder", "words", "--high-pass", 0.01
    assert brainlm("decode", two, *options, "-o", tmp_path) == 0
    assert (tmp_path / "01_run4.tsv").read_text() == (fitted / "01_run4.tsv").read_text()
    for text in ((tmp_path / "exclusions.tsv").read_text(), " ".join("".join(capsys.readouterr()).split())):
        assert "Subject 02 has no run to decode" in text
        assert "high_pass 0.0, not 0.01" in text


def test_decode_refusals(table, fitted, tiny_folder, tmp_path, capsys):
    np.save(table.with_name("fewer.npy"), np.load(table.with_name("run4.npy"))[:, 1:])
    reuse = ("--fitted", fitted, "--embedder", "words")
    for name, change, options, message in [
        ("fewer.tsv", lambda rows: rows.assign(bold="fewer.npy"), reuse, "59"),
        ("other.tsv", lambda rows: rows.assign(subject="02"), reuse, "no decoder for subject 02"),
        ("layer.tsv", lambda rows: rows, (*reuse, "--layers", 2), "its own layers"),
        ("unsplit.tsv", lambda rows: rows.drop(columns="split"), ("-m", tiny_folder), "split column"),
    ]:
        assert brainlm("decode", edited(table, name, change), *options, "-o", tmp_path / "out") == 2
        assert message in capsys.readouterr().err
