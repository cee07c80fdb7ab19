"""BOLD files: their header now, their values on demand."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from brainlm.data.errors import InputError, unknown_choice
from brainlm.data.space import BrainSpace
from brainlm.io.cells import name_key
from brainlm.io.files import reading
from brainlm.io.geometry import cifti_space, gifti_side, hemisphere, surface_space, volume_space, whole_space
from brainlm.io.tables import numbers, read_numeric_table

HDF5_SUFFIXES = (".h5", ".hf5", ".hdf5", ".hdf")
TABLE_SUFFIXES = (".tsv", ".csv", ".txt", ".1d", ".dat", ".xlsx")
CLOCK_NAMES = frozenset(
    {"time", "t", "tr", "trial", "volume", "frame", "scan", "index", "timepoint", "seconds"}
)

_SECONDS = {"sec": 1.0, "unknown": 1.0, "msec": 1e-3, "usec": 1e-6}


@dataclass(frozen=True, eq=False)
class Recording:
    """What a BOLD file's header says.

    Attributes
    ----------
    load : takes (n_targets,) flat positions in `space`, and returns the (n_volumes, n_targets) values there.
    tr : seconds between volumes, if the header has a value; it need not be plausible.
    """

    space: BrainSpace
    n_volumes: int
    load: Callable[[np.ndarray], np.ndarray]
    tr: float | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Loader:
    """A `Run.load` that can also read just some of the run's targets."""

    read: Callable[[np.ndarray], np.ndarray]
    positions: np.ndarray

    def __call__(self, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.read(self.positions[columns])


def open_recording(
    path: Path, *, right: Path | None = None, key: str | None = None, repeat: int | None = None
) -> Recording:
    """Opens NIfTI, GIFTI, CIFTI, HDF5, .npy or a table.

    `right` is the second hemisphere's GIFTI file. `key` names an array in an HDF5 file, and `repeat` counts
    from 1 along the first axis of a (n_repeats, n_volumes, n_targets) array.
    """
    name, suffix = path.name.lower(), path.suffix.lower()
    if name.endswith((".gii", ".gii.gz")):
        return _open_gifti(path, right)
    if right is not None:
        raise InputError(
            f"{path}: `bold_right` goes with a GIFTI file of the left hemisphere. Leave it empty."
        )
    if suffix in (".npy", *HDF5_SUFFIXES):
        return _open_array(path, key, repeat)
    if suffix in TABLE_SUFFIXES:
        return _open_table(path)
    if name.endswith((".nii", ".nii.gz")):
        return _open_nifti(path)
    raise InputError(
        f"{path}: BOLD cannot be read from such a file. Use NIfTI, GIFTI, CIFTI, HDF5, .npy or TSV."
    )


def count_repeats(path: Path, key: str) -> int:
    """The number of repeats in an HDF5 file's array `key`; 0 without that array or an axis of repeats."""
    import h5py

    with reading(path, "HDF5"), h5py.File(path, "r") as file:
        shape = list(getattr(file.get(key), "shape", ()))
    return shape[0] if len(shape) == 3 else 0


def sidecar_stem(path: Path) -> str:
    """A file's name without its suffixes, such as ``.nii.gz`` or ``.func.gii``."""
    stem = Path(path.name.removesuffix(".gz")).stem
    return Path(stem).stem if stem.endswith((".func", ".dtseries", ".ptseries")) else stem


def _columns(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    chosen = values if np.array_equal(targets, np.arange(values.shape[1])) else values[:, targets]
    return np.array(
        chosen, dtype=np.float64 if chosen.dtype.itemsize > 4 else np.float32, copy=None, order="C"
    )


def _open_table(path: Path) -> Recording:
    table, named = read_numeric_table(path)
    columns = {name: numbers(table, name) for name in table.columns}
    clocks = [
        n for n, values in columns.items() if name_key(n) in CLOCK_NAMES and (np.diff(values) > 0).all()
    ]
    names = tuple(name for name in columns if name not in clocks)
    if not names or table.empty:
        raise InputError(f"{path} has no BOLD. Give one row per volume, and one column per region.")
    values = np.column_stack([columns[name] for name in names])
    space = whole_space("columns", (len(names),), names=names if named else None)
    notes = tuple(f"The column {name!r} counts volumes, and was not taken for a region." for name in clocks)
    # Evenly spaced rows are a layout. Any other gap may be a scrubbed volume, which shifts all later ones.
    if np.ptp(steps := np.diff(table.index) if len(table) > 1 else np.ones(1)):
        raise InputError(
            f"{path}, line {table.index[np.argmax(steps > steps.min())] + 1}: an empty row lies among the "
            "volumes. Delete it if it is no volume; if it is one, fill it in and flag it in the confounds."
        )
    return Recording(space, len(values), partial(_columns, values), notes=notes)


def _open_array(path: Path, key: str | None, repeat: int | None) -> Recording:
    with reading(path, "an array of numbers"):
        array = _array(path, key)
        shape, dtype = array.shape, array.dtype
    if repeat is not None:
        if len(shape) != 3 or not 1 <= repeat <= shape[0]:
            raise InputError(f"{path} has no repeat {repeat}: the array's shape is {shape}. Check `repeat`.")
        shape = shape[1:]
    if len(shape) not in (1, 2) or dtype.kind not in "fiu" or 0 in shape:
        raise InputError(
            f"{path}: expected numbers of shape (n_volumes, n_targets), but found {dtype} of shape {shape}. "
            "Save images as NIfTI; for an array of repeats, fill in `repeat` in the runs table."
        )
    return Recording(
        whole_space("columns", shape[1:] or (1,)), shape[0], partial(_load_array, path, key, repeat)
    )


def _array(path: Path, key: str | None) -> Any:
    """An array that is read when it is sliced. Its file closes when it is dropped."""
    if path.suffix.lower() == ".npy":
        return np.lib.format.open_memmap(path, mode="r")
    import h5py

    file = h5py.File(path, "r")
    keys: list[str] = []
    file.visititems(lambda name, item: keys.append(name) if isinstance(item, h5py.Dataset) else None)
    key = key.lstrip("/") if key else keys[0] if len(keys) == 1 else "data"
    if key not in keys:
        raise InputError(
            f"{path}: {unknown_choice('array', key, keys)} Name one under `key` in the runs table."
        )
    return file[key]


def _load_array(path: Path, key: str | None, repeat: int | None, targets: np.ndarray) -> np.ndarray:
    with reading(path, "an array of numbers"):
        values = np.asarray(_array(path, key)[() if repeat is None else repeat - 1])
        return _columns(values.reshape(len(values), -1), targets)


def _open_nifti(path: Path) -> Recording:
    import nibabel as nib

    with reading(path, "NIfTI"):
        image: Any = nib.load(path)
        if isinstance(image, nib.Cifti2Image):
            return _open_cifti(path, image)
        if len(image.shape) < 4 or image.shape[3] < 2 or np.prod(image.shape[4:]) > 1:
            raise InputError(f"{path}: expected a 4-D run (x, y, z, time), but its shape is {image.shape}.")
        unit, step = image.header.get_xyzt_units()[1], float(str(image.header.get_zooms()[3]))
    # Programs that know no TR write a step of 1 without a unit.
    tr = step * _SECONDS[unit] if unit in _SECONDS and (unit, step) != ("unknown", 1.0) else None
    return Recording(volume_space(image), image.shape[3], partial(_load_nifti, path), tr)


def _load_nifti(path: Path, targets: np.ndarray) -> np.ndarray:
    """Reads a volume at a time, so that only the targets are ever held."""
    import nibabel as nib
    from isal import igzip

    with reading(path, "NIfTI"), (igzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        proxy: Any = nib.load(path).dataobj
        grid, n_volumes = proxy.shape[:3], proxy.shape[3]
        stored = np.ravel_multi_index(np.unravel_index(targets, grid), grid, order="F")
        volume = np.empty(np.prod(grid), dtype=proxy.dtype)
        values: np.ndarray = np.empty(
            (n_volumes, len(targets)), np.float64 if proxy.dtype.itemsize > 4 else np.float32
        )
        file.seek(proxy.offset)
        for row in values:
            if file.readinto(volume.view(np.uint8).data) < volume.nbytes:
                raise EOFError("the file is cut short")
            row[:] = volume.take(stored)
        file.read(1)  # Reaching the end makes gzip verify its checksum.
    if (proxy.slope, proxy.inter) != (1, 0):
        values *= proxy.slope
        values += proxy.inter
    return values


def _open_cifti(path: Path, image: Any) -> Recording:
    from nibabel import cifti2

    series, places = image.header.get_axis(0), image.header.get_axis(1)
    if not isinstance(series, cifti2.SeriesAxis):
        raise InputError(f"{path} holds maps, not a time series. Give a .dtseries.nii or .ptseries.nii file.")
    if isinstance(places, cifti2.ParcelsAxis):
        space = whole_space("columns", (len(places),), names=tuple(map(str, places.name)))
    else:
        space = cifti_space(places)
    return Recording(
        space, len(series), partial(_load_cifti, path), series.step if series.unit == "SECOND" else None
    )


def _load_cifti(path: Path, targets: np.ndarray) -> np.ndarray:
    import nibabel as nib

    with reading(path, "CIFTI"):
        return _columns(np.asarray(nib.load(path).dataobj), targets)


def _open_gifti(path: Path, right: Path | None) -> Recording:
    paths = [path] if right is None else [path, right]
    sides, shapes = [], []
    for file in paths:
        image, values = _read_gifti(file)
        sides.append(gifti_side(image, file))
        shapes.append(values.shape)
    notes: tuple[str, ...] = ()
    if right is not None:
        if sides[0] == "right" or sides[1] == "left" or path == right:
            raise InputError(
                f"{path} and {right}: `bold` must be the left hemisphere, and `bold_right` the right."
            )
        if shapes[0][0] != shapes[1][0]:
            raise InputError(
                f"{path} has {shapes[0][0]} volumes, but {right} has {shapes[1][0]}. Give one run."
            )
        sides = ["left", "right"]
    elif sides[0] == "left" and hemisphere(path)[1].exists():
        notes += ("Only the left hemisphere was read; `bold_right` in the runs table adds the right.",)
    hemispheres = {side or "unknown": shape[1] for side, shape in zip(sides, shapes, strict=True)}
    return Recording(surface_space(hemispheres), shapes[0][0], partial(_load_gifti, paths), notes=notes)


def _read_gifti(path: Path) -> tuple[Any, np.ndarray]:
    """The image and its (n_volumes, n_vertices) values. The format has no header apart from them."""
    import nibabel as nib

    with reading(path, "GIFTI"):
        image: Any = nib.load(path)
        arrays = [array.data for array in image.darrays]
        is_mesh = bool(image.get_arrays_from_intent("pointset"))
        if is_mesh or not arrays or (len(arrays) == 1 and arrays[0].squeeze().ndim < 2):
            raise InputError(
                f"{path} holds a mesh or one map, not a time series. Give the run's .func.gii file."
            )
        return image, arrays[0].T if len(arrays) == 1 else np.stack([array.ravel() for array in arrays])


def _load_gifti(paths: list[Path], targets: np.ndarray) -> np.ndarray:
    return _columns(np.hstack([_read_gifti(path)[1] for path in paths]), targets)
