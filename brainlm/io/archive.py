"""Arrays with their settings in one .npz file, which loads without running code."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from brainlm.data.errors import InputError

MODEL_FORMAT = 1
_HEADER = "header.json"


def write_arrays(path: Path, arrays: Mapping[str, Any], header: Mapping[str, Any] | None = None) -> None:
    """Writes an .npz file whose bytes depend on the content alone."""
    with zipfile.ZipFile(path, "w") as archive:
        if header is not None:
            archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def write_archive(path: Path, kind: str, settings: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Writes what a fitted object of this `kind` exports."""
    write_arrays(path, arrays, {"format": MODEL_FORMAT, "kind": kind, "settings": settings})


def read_archive(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The settings and arrays that `write_archive` was given."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            header = json.loads(archive[_HEADER])
            version, found = header["format"], header["kind"]
            arrays = {name: archive[name] for name in archive.files if name != _HEADER}
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a saved {kind}: {error}") from error
    if found != kind:
        raise InputError(f"{path} holds a saved {found}, where a saved {kind} is needed.")
    if version > MODEL_FORMAT:
        raise InputError(f"{path} has format {version}, from a newer brainlm. Upgrade to open it.")
    return header["settings"], arrays
