"""No command pays for a library that it does not use."""

import subprocess
import sys

import pytest

from tests.commands import brainlm
from tests.reading_tables import word_means
from tests.recordings import noise, save_table
from tests.studies import story, write_runs

HEAVY = {
    *("numpy", "pandas", "scipy", "scipy.stats", "sklearn", "torch", "transformers", "huggingface_hub"),
    *("nibabel", "nilearn", "h5py", "matplotlib", "wordfreq", "pooch", "joblib", "distributed"),
    *("brainlm.encoding", "brainlm.decoding", "brainlm.reading", "brainlm.simulation"),
}
TABLES = "numpy pandas"
FITS = f"{TABLES} scipy torch wordfreq brainlm.encoding"
# Each command with its exit status, and all that it may import of `HEAVY`.
COMMANDS = [
    ("--help", 0, ""),
    ("decode --help", 0, ""),
    ("cache", 0, "numpy"),
    ("runs .", 0, TABLES),
    ("check runs.tsv", 0, f"{TABLES} scipy"),
    ("fetch lebel-components --story unknown", 2, TABLES),
    ("train ngram story0.tsv -o trained", 0, f"{TABLES} scipy"),
    ("surprisal story0.tsv -m ngram", 0, f"{TABLES} scipy"),
    ("probe words the -m ngram", 0, f"{TABLES} scipy"),
    ("extract story0.tsv -m random:4 -o a.npz", 0, TABLES),
    ("simulate --pictures -m random:4 -o simulated", 0, f"{TABLES} scipy brainlm.simulation"),
    (
        "reading-times times.tsv --rt rt -m ngram -o read",
        0,
        f"{TABLES} scipy wordfreq matplotlib brainlm.reading",
    ),
    ("encode runs.tsv -m random:4 -o encoded", 0, f"{FITS} scipy.stats matplotlib"),
    ("compare runs.tsv -m random:4 -m random:5 -o compared", 0, f"{FITS} scipy.stats matplotlib"),
    ("run study.toml -o done", 0, f"{FITS} joblib"),
    ("run reading.toml --dry-run", 0, f"{TABLES} scipy joblib brainlm.reading"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imports")
    write_runs(folder, noise(4, 60, 3), [story(k, 60) for k in range(4)])
    save_table(folder / "times.tsv", word_means(n_texts=2, n_words=60))
    (folder / "study.toml").write_text('models = ["random:4"]\n[data]\npath = "runs.tsv"\n[encode]\n')
    (folder / "reading.toml").write_text(
        'models = ["ngram"]\n[reading-times]\ntable = "times.tsv"\nrt = "rt"\n'
    )
    assert brainlm("train", "ngram", folder / "story0.tsv", "-o", folder / "ngram") == 0
    assert brainlm("run", folder / "study.toml", "-o", folder / "done") == 0
    return folder


@pytest.mark.parametrize(("line", "status", "allowed"), COMMANDS, ids=[each[0] for each in COMMANDS])
def test_a_command_imports_only_what_it_uses(folder, line, status, allowed):
    command = [sys.executable, "-X", "importtime", "-m", "brainlm", *line.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stderr[-500:]
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "typer" in imported and imported & HEAVY <= set(allowed.split())
