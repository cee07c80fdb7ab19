"""Writing results: atomically, and never over a file that we did not write."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

from brainlm.data.errors import InputError
from brainlm.io.cells import FORMULA

if TYPE_CHECKING:
    import pandas as pd

PROVENANCE = "provenance.json"
RESULTS_FORMAT = 1


def cache_folder() -> Path:
    """`BRAINLM_CACHE`, or the user's cache folder."""
    import platformdirs

    return Path(os.environ.get("BRAINLM_CACHE") or platformdirs.user_cache_path("brainlm")).expanduser()


def checksum(path: Path | str) -> str:
    """A file's SHA-256."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_label(label: str) -> str:
    """A user's label as part of a file name. Different labels stay different, and none leaves the folder."""
    safe = re.sub(r"[^\w.+-]|^[.-]", "_", label)[:60]
    return safe if safe == label else f"{safe}-{hashlib.sha256(label.encode()).hexdigest()[:8]}"


def table_text(table: "pd.DataFrame") -> str:
    """A table as TSV, with n/a for a missing number and an apostrophe before what would be a formula."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell

    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(as_text).astype(object)
    table = table.rename(columns=as_text)
    return table.to_csv(sep="\t", index=False, na_rep="n/a", float_format="%.8g", lineterminator="\n")


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8, to a path from `atomic_file`, `output_file` or `output_folder`."""
    path.write_text(text, encoding="utf-8", newline="")


def write_table(path: Path, table: "pd.DataFrame") -> None:
    """Writes `table_text`, to a path as for `write_text`."""
    write_text(path, table_text(table))


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Writes JSON, to a path as for `write_text`."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yields a temporary path with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:12]}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """`atomic_file` for a user's path. Enter it before the slow work: it refuses a file that is not ours.

    A lone file has no provenance beside it, so the checksums of those that we wrote are kept in the cache.
    """
    ledger = cache_folder() / "written"
    if path.exists() and not (
        path.is_file() and (not path.stat().st_size or (ledger / checksum(path)).exists())
    ):
        raise InputError(
            f"{path} exists and is not an unchanged output of brainlm. Remove it or choose another name."
        )
    with atomic_file(path) as partial:
        partial.touch()
        yield partial
        ledger.mkdir(parents=True, exist_ok=True)
        (ledger / checksum(partial)).touch()


@contextmanager
def output_folder(
    path: Path, command: str, provenance: Mapping[str, Any], patterns: Iterable[str]
) -> Iterator[Path]:
    """Yields an empty folder whose files move to `path` if the block succeeds. Enter it before the slow work.

    They replace an earlier result of the same `command`; other files there stay. `patterns` are the names
    that may be written, as for `fnmatch`. `provenance` is read when the block ends, and is written with the
    checksums by which we know our own files.
    """
    path = path.resolve()
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, but {command} writes a folder. Choose another name.")
    _own_files(path, command, [*patterns, "report.html"])
    created = not path.exists()
    stage = path / f".partial-{uuid.uuid4().hex[:12]}"
    stage.mkdir(parents=True)
    try:
        yield stage
        names = sorted(file.relative_to(stage).as_posix() for file in stage.rglob("*") if file.is_file())
        outputs = {name: checksum(stage / name) for name in names}
        record = {"format": RESULTS_FORMAT, "command": command, **provenance, "outputs": outputs}
        write_json(stage / PROVENANCE, record)
        # In this order a kill never leaves old and new files mixed, nor a file of ours unclaimed.
        for old in _own_files(path, command, names):
            old.unlink()
        for name in [PROVENANCE, *names]:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).replace(path / name)
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        if created and not any(path.iterdir()):
            path.rmdir()


def read_provenance(folder: Path) -> dict[str, Any] | None:
    """The record of a results folder; None if there is none, or if it is not ours."""
    try:
        record = json.loads((folder / PROVENANCE).read_text(encoding="utf-8"))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return record if isinstance(record, dict) and {"format", "command", "outputs"} <= set(record) else None


def _own_files(folder: Path, command: str, patterns: list[str]) -> list[Path]:
    """The unchanged files of an earlier result. Refuses any other file that `patterns` would replace."""
    record = read_provenance(folder)
    if record and record["command"] != command:
        raise InputError(
            f"{folder} holds the results of `brainlm {record['command']}`. Choose another folder."
        )
    listed = record["outputs"] if record else {}
    depths = {pattern.count("/") for pattern in patterns} | {name.count("/") for name in listed}
    own, foreign = [], []
    for file in (file for depth in sorted(depths) for file in sorted(folder.glob("*/" * depth + "*"))):
        name = file.relative_to(folder).as_posix()
        if name in listed and file.is_file() and checksum(file) == listed[name]:
            own.append(file)
        elif (name == PROVENANCE and not record) or any(fnmatch(name, pattern) for pattern in patterns):
            foreign.append(name)
    if foreign:
        raise InputError(
            f"{folder} holds {', '.join(foreign[:5])}, which brainlm did not write or which has been edited "
            "since. Move it, or choose another folder."
        )
    return own
