"""Whether a file is really there, and its text."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from brainlm.data.errors import InputError


def why_absent(path: Path) -> str | None:
    """A sentence on why `path` cannot be read, or None for a file that has its contents."""
    annex = f"{path}: not downloaded. Get it with `datalad get {path}` or `git annex get {path}`."
    if not path.exists():
        return annex if path.is_symlink() else f"{path}: no such file. Check the path."
    if path.is_dir():
        return f"{path}: this is a folder, and a file is needed."
    if not path.is_file() or path.stat().st_size > 1024:
        return None
    head = path.read_bytes()
    if head.startswith(b"version https://git-lfs"):
        return f"{path}: not downloaded, only a Git LFS pointer. Get it with `git lfs pull`."
    if b"/annex/objects/" in head:
        return annex
    return None if head else f"{path}: the file is empty. Save or download it again."


def refuse(problems: Iterable[str | None]) -> None:
    """Raises one error that lists all the distinct problems, if there are any."""
    distinct = [problem for problem in dict.fromkeys(problems) if problem]
    if len(distinct) == 1:
        raise InputError(distinct[0])
    if distinct:
        raise InputError("\n- ".join([f"{len(distinct)} problems:", *distinct]))


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Blames the file, which should be `what`, for any failure of the library that reads it."""
    try:
        refuse([why_absent(path)])
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each library has its own zoo of errors for a damaged file.
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{path}: cannot be read as {what} ({cause}). Save or download it again.") from error


def read_text(path: str | Path) -> str:
    """The text of a UTF-8 or UTF-16 file, with ``\\n`` for every line end."""
    with reading(Path(path), "text"):
        content = Path(path).read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'{path}, line {line}: this is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> dict[str, Any]:
    """The object in a JSON file."""
    with reading(path, "JSON"):
        content = json.loads(read_text(path))
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a JSON object in braces, but found a {type(content).__name__}.")
    return content
