"""The `BrainSpace` of each image format.

Its ``geometry`` holds, for a volume, ``code`` (the NIfTI code of its space); for a surface, ``hemispheres``
(the number of vertices by side, left first); for CIFTI, ``models`` (one per structure, in the file's order).
"""

import re
from pathlib import Path
from typing import Any

import numpy as np

from brainlm.data.errors import InputError
from brainlm.data.space import BrainSpace

CORTEX = {"CIFTI_STRUCTURE_CORTEX_LEFT": "left", "CIFTI_STRUCTURE_CORTEX_RIGHT": "right"}
NIFTI_MNI = 4  # NIfTI's code for the MNI152 space.
# Millimetres; float32 headers of one grid differ by less.
AFFINE_TOLERANCE = 1e-3

_SIDES = (("hemi-L", "hemi-R"), ("lh", "rh"), ("left", "right"), ("L", "R"))


def whole_space(kind: Any, shape: tuple[int, ...], **fields: Any) -> BrainSpace:
    """A space in which every position is a target."""
    return BrainSpace(kind, tuple(map(int, shape)), np.arange(np.prod(shape)), **fields)


def space_code(image: Any) -> int:
    """The code of the matrix that nibabel takes for a NIfTI image's affine; 0 if it has none."""
    return int(image.header["sform_code"]) or int(image.header["qform_code"])


def volume_space(image: Any) -> BrainSpace:
    """The voxels of a NIfTI image."""
    return whole_space("volume", image.shape[:3], affine=image.affine, geometry={"code": space_code(image)})


def surface_space(hemispheres: dict[str, int]) -> BrainSpace:
    """The vertices of one or both hemispheres, from their number by side."""
    return whole_space("surface", (sum(hemispheres.values()),), geometry={"hemispheres": hemispheres})


def cifti_space(axis: Any) -> BrainSpace:
    """The grayordinates of a nibabel `BrainModelAxis`."""
    models = [
        {"structure": str(name), "vertices": part.vertex.tolist(), "n_vertices": int(part.nvertices[name])}
        if name in part.nvertices
        else {"structure": str(name), "voxels": part.voxel.tolist(), "shape": list(axis.volume_shape)}
        for name, _, part in axis.iter_structures()
    ]
    return whole_space("cifti", (len(axis),), affine=axis.affine, geometry={"models": models})


def cifti_axis(space: BrainSpace) -> Any:
    """The inverse of `cifti_space`."""
    from nibabel.cifti2 import BrainModelAxis

    first, *others = (
        BrainModelAxis.from_surface(np.array(model["vertices"]), model["n_vertices"], model["structure"])
        if "vertices" in model
        else BrainModelAxis(
            model["structure"], np.array(model["voxels"]), affine=space.affine, volume_shape=model["shape"]
        )
        for model in space.geometry["models"]
    )
    return sum(others, first)


def hemisphere(path: Path) -> tuple[str | None, Path]:
    """The side that a file's name gives, if any, and the name that the other side's file would have."""
    for pair in _SIDES:
        for side, own, other in (("left", *pair), ("right", *pair[::-1])):
            name, found = re.subn(rf"(?<![^._-]){own}(?=[._-])", other, path.name, count=1)
            if found:
                return side, path.with_name(name)
    return None, path


def gifti_side(image: Any, path: Path) -> str | None:
    """The side that a GIFTI file's name or metadata gives."""
    stated = {part.meta.get("AnatomicalStructurePrimary") for part in (image, *image.darrays[:1])}
    return hemisphere(path)[0] or (
        "left" if "CortexLeft" in stated else "right" if "CortexRight" in stated else None
    )


def describe(space: BrainSpace) -> str:
    """The geometry in a few words, for messages."""
    if space.kind == "volume" and space.affine is not None:
        size = " x ".join(f"{value:.4g}" for value in np.linalg.norm(space.affine[:3, :3], axis=0))
        origin = ", ".join(f"{value:.6g}" for value in space.affine[:3, 3])
        return f"{' x '.join(map(str, space.shape))} voxels of {size} mm from ({origin})"
    if space.kind == "surface":
        return " and ".join(f"{n} {side} vertices" for side, n in space.geometry["hemispheres"].items())
    if space.names:
        return f"{len(space.names)} columns ({', '.join(space.names[:8])}{', ...' * (len(space.names) > 8)})"
    return f"{space.shape[0]} {'grayordinates' if space.kind == 'cifti' else 'columns'}"


def require_same_geometry(
    space: BrainSpace, source: str, reference: BrainSpace, reference_source: str
) -> None:
    """Refuses two spaces whose positions do not correspond. Named columns may come in any order."""
    same = (
        (space.kind, tuple(space.shape)) == (reference.kind, tuple(reference.shape))
        and set(space.names or ()) == set(reference.names or ())
        and (space.kind == "volume" or space.geometry == reference.geometry)
        and (
            space.affine is None
            or reference.affine is None
            or np.allclose(space.affine, reference.affine, rtol=0, atol=AFFINE_TOLERANCE)
        )
    )
    if not same:
        raise InputError(
            f"{source} and {reference_source} are on different grids: {describe(space)}, against "
            f"{describe(reference)}. A subject's runs must have the same targets; bring them into one space."
        )
