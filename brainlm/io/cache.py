"""A folder of arrays, each filed under a digest of all that it depends on."""

import hashlib
import json
import zipfile
from pathlib import Path

import numpy as np

from brainlm.io.archive import write_arrays
from brainlm.io.outputs import atomic_file, cache_folder


def digest(*parts: object) -> str:
    """A SHA-256 of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class ArrayCache:
    """Entries appear whole or not at all, so processes can share a folder. A damaged one counts as absent."""

    def __init__(self, folder: Path | str | None = None) -> None:
        self.folder = (cache_folder() if folder is None else Path(folder)) / "features"

    def __contains__(self, key: str) -> bool:
        return self._path(key).exists()

    def read(self, key: str) -> np.ndarray | None:
        """The array filed under `key`, if its checksum holds."""
        try:
            with zipfile.ZipFile(self._path(key)) as archive, archive.open(f"{key}.npy") as member:
                values = np.lib.format.read_array(member, allow_pickle=False)
                # The checksum is only compared at the end of the member.
                return None if member.read() else values
        except FileNotFoundError:
            return None
        except Exception:  # Damage can surface as almost any error of the zip or header parsers.
            self._path(key).unlink(missing_ok=True)
            return None

    def write(self, key: str, values: np.ndarray) -> None:
        with atomic_file(self._path(key)) as partial:
            write_arrays(partial, {key: values})

    def entries(self) -> list[Path]:
        """Every file that this cache wrote, with those that a killed process left half-written."""
        return sorted(self.folder.glob(f"??/*{'[0-9a-f]' * 64}.npz"))

    def size(self) -> tuple[int, int]:
        """The number of entries, and their bytes."""
        entries = self.entries()
        return len(entries), sum(entry.stat().st_size for entry in entries)

    def clear(self) -> tuple[int, int]:
        """Deletes the entries and nothing else, and gives their `size`."""
        size = self.size()
        for entry in self.entries():
            entry.unlink(missing_ok=True)
        return size

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.npz"
