"""Result objects as JSON and arrays, so that a study can put them down and pick them up again."""

import dataclasses
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.settings import Settings
from brainlm.io.archive import read_archive, write_archive
from brainlm.io.outputs import atomic_file

_KIND = "record"


def write_record(path: Path, value: object) -> None:
    """Writes any nesting of brainlm's dataclasses and settings, tables, arrays and plain values."""
    arrays: dict[str, np.ndarray] = {}

    def pack(item: Any) -> Any:
        if isinstance(item, np.generic):
            return item.item()
        if item is None or isinstance(item, str | int | float):
            return item
        if isinstance(item, np.ndarray) and item.dtype != object:
            arrays[name := str(len(arrays))] = item
            return ["array", name]
        if isinstance(item, pd.Series | np.ndarray):
            if isinstance(item.dtype, np.dtype) and item.dtype != object:
                return pack(np.asarray(item))
            return ["column", str(item.dtype), [None if pd.isna(cell) else pack(cell) for cell in item]]
        if isinstance(item, pd.DataFrame):
            return ["table", pack(dict(item.items()))]
        if isinstance(item, dict):
            return ["dict", [[pack(key), pack(each)] for key, each in item.items()]]
        if isinstance(item, tuple | list):
            return [type(item).__name__, [pack(each) for each in item]]
        if isinstance(item, Settings):
            fields = item.model_dump(mode="json")
        else:
            fields = {
                field.name: getattr(item, field.name) for field in dataclasses.fields(item) if field.init
            }
        return ["object", type(item).__module__, type(item).__name__, pack(fields)]

    with atomic_file(path) as partial:
        write_archive(partial, _KIND, {"value": pack(value)}, arrays)


def read_record(path: Path) -> Any:
    """What `write_record` was given, but for tables' row labels. Nothing the file names is imported."""
    settings, arrays = read_archive(path, _KIND)

    def unpack(item: Any) -> Any:
        match item:
            case ["array", name]:
                return arrays[name]
            case ["column", dtype, cells]:
                return np.array(cells, dtype=object) if dtype == "object" else pd.array(cells, dtype=dtype)
            case ["table", columns]:
                return pd.DataFrame(unpack(columns))
            case ["dict", pairs]:
                return {unpack(key): unpack(each) for key, each in pairs}
            case ["tuple" | "list" as kind, items]:
                return (tuple if kind == "tuple" else list)(map(unpack, items))
            case ["object", module, name, fields]:
                kind = vars(sys.modules[module]).get(name) if module in sys.modules else None
                ours = isinstance(kind, type) and kind.__module__.startswith("brainlm.")
                if not (kind and ours and (dataclasses.is_dataclass(kind) or issubclass(kind, Settings))):
                    raise InputError(f"{path} holds a {module}.{name}, which is not a result of brainlm.")
                return kind(**unpack(fields))
        return item

    return unpack(settings["value"])
