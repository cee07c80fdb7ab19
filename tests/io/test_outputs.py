import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brainlm import InputError
from brainlm.io import archive
from brainlm.io.outputs import file_label, output_file, output_folder, table_text, write_table
from brainlm.io.tables import read_table


def write(out, files, command="encode"):
    with output_folder(out, command, {"seed": 0}, ["*.tsv"]) as folder:
        for name, text in files.items():
            (folder / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != "provenance.json"}


def test_a_rerun_replaces_our_files_and_keeps_the_users(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write(tmp_path, {"a.tsv": "1", "b.tsv": "1"})
    write(tmp_path, {"a.tsv": "2"})
    assert contents(tmp_path) == {"notes.txt": "mine", "a.tsv": "2"}
    assert list(json.loads((tmp_path / "provenance.json").read_text())["outputs"]) == ["a.tsv"]


@pytest.mark.parametrize("name", ["a.tsv", "other.tsv", "report.html", "provenance.json"])
def test_a_foreign_or_edited_file_is_refused_before_the_work(tmp_path, name):
    write(tmp_path, {"a.tsv": "1"})
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name), output_folder(tmp_path, "encode", {}, ["*.tsv"]):
        pytest.fail("the work began")
    assert (tmp_path / name).read_text() == "mine"


def test_another_commands_results_are_kept(tmp_path):
    write(tmp_path, {"a.tsv": "1"})
    with pytest.raises(InputError, match="brainlm encode"):
        write(tmp_path, {"b.tsv": "1"}, "decode")


def test_a_failure_leaves_things_as_they_were(tmp_path):
    write(tmp_path / "old", {"a.tsv": "1"})
    for out in ("old", "new"):
        with pytest.raises(FileNotFoundError):
            write(tmp_path / out, {"a.tsv": "2", "no/such/folder": ""})
    assert contents(tmp_path / "old") == {"a.tsv": "1"}
    assert not (tmp_path / "new").exists()


def test_a_lone_file_is_replaced_only_if_it_is_ours(tmp_path):
    path = tmp_path / "out.tsv"
    for text in ("one", "two"):
        with output_file(path) as partial:
            partial.write_text(text)
    assert contents(tmp_path) == {"out.tsv": "two"}
    path.write_text("mine")
    with pytest.raises(InputError, match="not an unchanged output"), output_file(path):
        pytest.fail("the work began")


@given(st.text(min_size=1), st.text(min_size=1))
def test_labels_stay_inside_the_folder_and_apart(one, other):
    assert not set(file_label(one)) & set("/\\\0:")
    assert not file_label(one).startswith(".")
    assert (file_label(one) == file_label(other)) == (one == other)


def test_formulas_stay_text_and_all_else_is_unchanged():
    table = pd.DataFrame({"word": ["=SUM(A1)", "@SUM(A1)", "-", "-5", "null"], "x": [1.5, np.nan, 0, 1, 2]})
    assert table_text(table) == "word\tx\n'=SUM(A1)\t1.5\n'@SUM(A1)\tn/a\n-\t0\n-5\t1\nnull\t2\n"


@pytest.mark.parametrize("more", [[], ['="a"']])
def test_our_tables_read_back_without_the_apostrophe(tmp_path, more):
    words = ["=SUM(A1)", "-(a)", "@a!", "'tis", "'", "'-", "=", *more]
    write_table(tmp_path / "a.tsv", pd.DataFrame({"word": words, "=x": 1}))
    assert read_table(tmp_path / "a.tsv").to_dict("list") == {"word": words, "=x": ["1"] * len(words)}


def test_archives_refuse_pickles_other_kinds_and_newer_formats(tmp_path, monkeypatch):
    path = tmp_path / "model.npz"
    np.savez(path, weights=np.array([{}], dtype=object))
    with pytest.raises(InputError, match="cannot be read"):
        archive.read_archive(path, "decoder")
    archive.write_archive(path, "decoder", {"a": 1}, {"x": np.arange(3)})
    assert archive.read_archive(path, "decoder")[0] == {"a": 1}
    with pytest.raises(InputError, match="holds a saved decoder"):
        archive.read_archive(path, "encoding model")
    monkeypatch.setattr(archive, "MODEL_FORMAT", 0)
    with pytest.raises(InputError, match="newer brainlm"):
        archive.read_archive(path, "decoder")
