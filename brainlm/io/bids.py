"""BIDS names and sidecars."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from brainlm.io.files import read_json
from brainlm.io.recordings import sidecar_stem

# From a run's folder up to the dataset: func, ses-*, sub-*, the root.
_DEPTH = 4


def entities(path: Path) -> dict[str, str]:
    """The ``key-value`` parts of a file's name, in order."""
    return dict(re.findall(r"(?:^|_)([a-zA-Z]+)-([a-zA-Z0-9+]+)", path.name))


class Folders:
    """Finds the files that go with a run. Each folder is listed once, however many runs ask."""

    def __init__(self) -> None:
        self._found: dict[tuple[Path, str], list[tuple[Path, dict[str, str]]]] = {}

    def applying(self, wanted: dict[str, str], folders: list[Path], ending: str) -> list[Path]:
        """The files in `folders` whose entities are all among `wanted`, the one that BIDS prefers last.

        `ending` is a pattern for the end of a name, which may also be all of it. `folders` lead from a
        dataset's top down to the run. A lower file wins, and then a more specific one.
        """
        mine = _comparable(wanted).items()
        return [path for each in folders for path, own in self._listed(each, ending) if own.items() <= mine]

    def sidecars(self, bold: Path) -> list[Path]:
        """The JSON files that describe a BOLD file: those that it inherits, then its own."""
        own = bold.with_name(f"{sidecar_stem(bold)}.json").absolute()
        folders = list(own.parents)[:_DEPTH]
        roots = [depth for depth, each in enumerate(folders) if (each / "dataset_description.json").exists()]
        inherited = []
        if roots and "sub" in entities(bold):
            inherited = self.applying(entities(bold), folders[roots[0] :: -1], "bold.json")
        return list(dict.fromkeys([*inherited, *([own] if own.exists() or own.is_symlink() else [])]))

    def _listed(self, folder: Path, ending: str) -> list[tuple[Path, dict[str, str]]]:
        if (folder, ending) not in self._found:
            named = [
                (path, _comparable(entities(path)))
                for path in sorted(folder.glob(f"*{ending}"))
                if fnmatchcase(path.name, ending) or fnmatchcase(path.name, f"[!.]*-*_{ending}")
            ]
            self._found[folder, ending] = sorted(named, key=lambda each: len(each[1]))
        return self._found[folder, ending]


def _comparable(named: dict[str, str]) -> dict[str, str]:
    """fMRIPrep may write run-1 for run-01."""
    return {key: value.lstrip("0") if key == "run" else value for key, value in named.items()}


def metadata(files: list[Path]) -> dict[str, Any]:
    """The fields of sidecars; later files override earlier ones."""
    return {key: value for path in files for key, value in read_json(path).items()}
