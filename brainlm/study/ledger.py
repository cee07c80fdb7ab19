"""Which parts of a study are done."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from brainlm.data.errors import InputError
from brainlm.io.cache import digest
from brainlm.io.outputs import checksum, read_provenance
from brainlm.io.records import read_record, write_record

_FOLDER = ".brainlm"


@dataclass(frozen=True)
class Part:
    """A results folder of a study, with a record of its result.

    Attributes
    ----------
    name : the folder, relative to `root`.
    key : a digest of everything that the result depends on.
    """

    root: Path
    name: str
    key: str

    @property
    def folder(self) -> Path:
        return self.root / self.name

    @property
    def done(self) -> bool:
        """Whether the record is of this key, and it and every file of the folder are as they were written."""
        try:
            key, files = read_record(self._path(".done"))
            return key == self.key and all(
                checksum(self.root / name) == value for name, value in files.items()
            )
        except (InputError, OSError):
            return False

    def finish(self, result: object) -> None:
        """Records the result, once the folder is written."""
        write_record(self._path(".result"), result)
        outputs = (read_provenance(self.folder) or {}).get("outputs", {})
        paths = [self._path(".result"), *(self.folder / name for name in outputs)]
        files = {path.relative_to(self.root).as_posix(): checksum(path) for path in paths}
        write_record(self._path(".done"), (self.key, files))

    def result(self) -> Any:
        return read_record(self._path(".result"))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Waits until no other process works on this part, and clears away what a killed one left."""
        self._path(".lock").parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._path(".lock")):
            for stage in self.folder.glob(f".partial-{'[0-9a-f]' * 12}"):
                shutil.rmtree(stage)
            yield

    def _path(self, suffix: str) -> Path:
        return self.root / _FOLDER / (digest(self.name)[:16] + suffix)
