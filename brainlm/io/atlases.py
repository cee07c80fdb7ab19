"""Atlases: label images with their names, folders of masks, and nilearn's atlases by name."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from brainlm.data.errors import InputError, unknown_choice
from brainlm.io.geometry import hemisphere
from brainlm.io.images import BrainImage, from_surfaces, from_volume, read_image, read_mask
from brainlm.io.recordings import sidecar_stem
from brainlm.io.tables import find_column, numbers, read_table

# A label may be this far from a whole number, as after storage in scaled integers.
LABEL_TOLERANCE = 0.2

NAMED_ATLASES: dict[str, tuple[str, dict[str, Any]]] = {
    "aal": ("fetch_atlas_aal", {}),
    "destrieux": ("fetch_atlas_destrieux_2009", {}),
    "destrieux-surface": ("fetch_atlas_surf_destrieux", {}),
    "harvard-oxford": (
        "fetch_atlas_harvard_oxford",
        {"atlas_name": "cort-maxprob-thr25-2mm", "symmetric_split": True},
    ),
    "harvard-oxford-subcortical": ("fetch_atlas_harvard_oxford", {"atlas_name": "sub-maxprob-thr25-2mm"}),
    "juelich": ("fetch_atlas_juelich", {"atlas_name": "maxprob-thr25-2mm", "symmetric_split": True}),
    **{f"yeo-{n}": ("fetch_atlas_yeo_2011", {"n_networks": n}) for n in (7, 17)},
    **{
        f"schaefer-{n}": ("fetch_atlas_schaefer_2018", {"n_rois": n, "resolution_mm": 2})
        for n in range(100, 1001, 100)
    },
}

_BACKGROUND = re.compile(r"([lr]h\.)?(unknown|\?\?\?|background.*|.*medial.?wall|)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Atlas:
    """Named regions, in a geometry of their own.

    Attributes
    ----------
    images : the labels, to the nearest whole number. Where several cover a place, the last one holds.
    names : the name of each label that is a region, in order.
    """

    images: tuple[BrainImage, ...]
    names: dict[int, str]
    source: str
    files: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def read_atlas(atlas: str | Path, labels: str | Path | None = None) -> Atlas:
    """Reads a label image of any geometry, a folder of masks, or one of `NAMED_ATLASES`.

    `labels` is a table with the columns ``index`` and ``name``.
    """
    path, name = Path(atlas).expanduser(), re.sub(r"[_ ]|(?<=[a-z])(?=\d)", "-", str(atlas).lower())
    if path.is_dir():
        return _read_masks(path)
    if name in NAMED_ATLASES and not path.exists():
        image = _fetch(name)
    elif not path.suffix and not path.exists():
        raise InputError(
            f"There is no file or folder {path}. {unknown_choice('atlas', atlas, NAMED_ATLASES)}"
        )
    else:
        image = read_image(path)
    values = np.unique(image.values)
    if (stray := values[np.abs(values - np.rint(values)) > LABEL_TOLERANCE]).size:
        raise InputError(
            f"{atlas} has values such as {stray[0]:.4g}, which are not labels. Give whole numbers, "
            "and resample only by nearest neighbour."
        )
    present = [int(label) for label in np.unique(np.rint(values)) if label > 0]
    beside = path.with_name(f"{sidecar_stem(path)}.tsv")
    if labels is None and beside.name.endswith("_dseg.tsv") and beside.exists():
        labels = beside
    names, notes = image.names, []
    if labels is not None and image.names and path.suffix in (".annot", ".gii"):
        notes.append(f"{path.name} names its own regions, so {Path(labels).name} was not used.")
    elif labels is not None:
        names = _read_labels(Path(labels), present, str(atlas))
    if names and (nameless := [label for label in present if label not in names]):
        notes.append(f"{len(nameless)} labels of the atlas have no name, and go by their number.")
    listed = (
        {label for label in names if label > 0} if labels is not None and names is not image.names else set()
    )
    regions = {label: names.get(label, str(label)) for label in sorted({*present, *listed})}
    regions = {label: name for label, name in regions.items() if not _BACKGROUND.fullmatch(name)}
    if not set(regions) & set(present):
        raise InputError(f"{atlas} has no regions: every label is 0 or background. Give another atlas.")
    counts = Counter(regions.values())
    regions = {label: name if counts[name] == 1 else f"{name} ({label})" for label, name in regions.items()}
    files = (*image.files, *([labels] if labels else []))
    return Atlas((image,), regions, str(atlas), tuple(map(str, files)), tuple(notes))


def _read_labels(path: Path, present: list[int], atlas: str) -> dict[int, str]:
    table = read_table(path, ("index", "name"))
    index = find_column(table, "index", ("id", "value", "label index", "number"))
    name = find_column(table, "name", ("label", "region", "label name", "roi name"))
    names: dict[int, str] = {}
    for line, label, text in zip(table.index, numbers(table, index), table[name], strict=True):
        if not label.is_integer() or label in names or not text:
            raise InputError(f"{path}, line {line}: each row needs a name, and a whole `index` of its own.")
        names[int(label)] = text
    from_zero = 0 in names and not _BACKGROUND.fullmatch(names[0]) and len(names) >= len(present)
    if present and (not set(names) & set(present) or (from_zero and present[-1] not in names)):
        raise InputError(
            f"{path} does not fit {atlas}: the image's labels run from {present[0]} to {present[-1]}, "
            f"and the table's from {min(names, default=0)} to {max(names, default=0)}. "
            "`index` must be the value in the image."
        )
    return names


def _read_masks(folder: Path) -> Atlas:
    suffixes = (".nii", ".nii.gz", ".mgz", ".gii", ".npy")
    masks: dict[str, BrainImage] = {}
    for path in sorted(folder.iterdir()):
        if path.name.endswith(suffixes) and not path.name.startswith("."):
            mask = read_mask(path)
            name = re.sub(r"\.(label|shape|dscalar)$", "", sidecar_stem(path))
            if name in masks:
                raise InputError(f"{folder} has two masks called {name!r}. Remove one.")
            # Each file is one region, though it may have a twin in the other hemisphere.
            masks[name] = mask if len(mask.files) == 1 else _own_side(mask, path)
    if not masks:
        raise InputError(f"{folder} holds no masks ({', '.join(suffixes)}). Put one file per region in it.")

    def size(mask: BrainImage) -> float:
        return (mask.values > 0).sum() * (1.0 if mask.affine is None else abs(np.linalg.det(mask.affine)))

    def labelled(mask: BrainImage, label: int) -> BrainImage:
        volume, columns = (
            None if part is None else (part > 0) * np.int16(label) for part in (mask.volume, mask.columns)
        )
        surfaces = {side: (part > 0) * label for side, part in mask.surfaces.items()}
        return replace(mask, volume=volume, columns=columns, surfaces=surfaces)

    images = sorted(
        (labelled(mask, label) for label, mask in enumerate(masks.values(), 1)), key=size, reverse=True
    )
    files = tuple(str(mask.files[0]) for mask in masks.values())
    return Atlas(tuple(images), dict(enumerate(masks, 1)), str(folder), files)


def _own_side(mask: BrainImage, path: Path) -> BrainImage:
    side = hemisphere(path)[0] or ""
    return BrainImage((path,), surfaces={side: mask.surfaces[side]})


def _fetch(name: str) -> BrainImage:
    from nilearn import datasets, image

    function, arguments = NAMED_ATLASES[name]
    try:
        fetched = getattr(datasets, function)(**arguments, verbose=0)
    except OSError as error:
        raise InputError(
            f"The atlas {name!r} could not be downloaded ({type(error).__name__}). Go online once, "
            "or give the atlas as a file."
        ) from error
    names = dict(zip(map(int, fetched.lut["index"]), map(str, fetched.lut["name"]), strict=True))
    if "map_left" in fetched:
        return from_surfaces(
            {side: (fetched[f"map_{side}"], names) for side in ("left", "right")}, (Path(name),)
        )
    return replace(from_volume(image.load_img(fetched.maps), Path(name)), names=names)
