"""What a space's targets are drawn on: a template that ships with nilearn, or their own grid."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from brainlm.data.space import BrainSpace
from brainlm.io.geometry import CORTEX, NIFTI_MNI

# The centres of the corner voxels, in millimetres, of the MNI grids of FSL, TemplateFlow, nilearn and SPM.
_MNI_BOXES = np.array(
    [
        [(-90, -126, -72), (90, 90, 108)],
        [(-96, -132, -78), (96, 96, 114)],
        [(-98, -134, -72), (98, 98, 116)],
        [(-78, -112, -70), (78, 76, 85)],
        [(-78, -112, -50), (78, 76, 85)],
    ]
)
_FSAVERAGE5 = 10242
# The finer fsaverage meshes begin with the vertices of fsaverage5.
_FSAVERAGE_SIZES = (_FSAVERAGE5, 40962, 163842)


@dataclass(frozen=True, eq=False)
class Backdrop:
    """The cells of a picture: voxels in RAS order, or (2, n_vertices) of fsaverage5, left hemisphere first.

    Attributes
    ----------
    grey : uint8 brightness of each cell without a colour.
    targets : the target that each cell shows, or -1.
    affine : from voxels to millimetres; None for the surface.
    template : whether the cells are a template's, and so mean the same for every subject.
    note : what the picture shows, as a phrase.
    """

    grey: np.ndarray
    targets: np.ndarray
    affine: np.ndarray | None
    template: bool
    note: str

    def spread(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Each cell's value among (n_targets,) `values`, and `fill` where it has no target."""
        return np.append(values, np.array(fill, dtype=values.dtype))[self.targets]


@dataclass(frozen=True, eq=False)
class Cortex:
    """fsaverage5. `inflated` and `middle` are (2, n_vertices, 3) millimetres; both halves share `faces`."""

    inflated: np.ndarray
    middle: np.ndarray
    faces: np.ndarray
    grey: np.ndarray


def backdrops(space: BrainSpace) -> list[Backdrop]:
    """The pictures that `space` can be drawn in: none for plain columns or a mesh that is not at hand."""
    if space.kind == "columns":
        return []
    targets = np.full(space.shape, -1, dtype=np.int32)
    targets.flat[space.indices] = np.arange(space.n_targets)
    if space.kind == "volume":
        targets, affine = _upright(targets, space.affine)
        if _is_mni(targets.shape, affine, space.geometry.get("code")):
            return [_on_cortex(targets, affine), _on_template(targets, affine)]
        return [_on_own_grid(targets, affine)]
    found = []
    vertices, voxels = np.full((2, _FSAVERAGE5), -1, dtype=np.int32), None
    for part in _parts(space):
        own, targets = np.split(targets, [len(part["vertices" if "vertices" in part else "voxels"])])
        if "voxels" in part:
            voxels = np.full(part["shape"], -1, dtype=np.int32) if voxels is None else voxels
            voxels[tuple(np.transpose(part["voxels"]))] = own
        elif _is_fsaverage(part):
            numbers = np.asarray(part["vertices"])
            vertices[int(part["side"] == "right"), numbers[numbers < _FSAVERAGE5]] = own[
                numbers < _FSAVERAGE5
            ]
    if (vertices >= 0).any():
        note = (
            "the inflated fsaverage5 cortex (the recording's number of vertices is that of an fsaverage mesh)"
        )
        found.append(Backdrop(cortex().grey, vertices, None, True, note))
    if voxels is not None:
        voxels, affine = _upright(voxels, space.affine)
        found.append((_on_template if _is_mni(voxels.shape, affine) else _on_own_grid)(voxels, affine))
    return found


def lacks_mesh(space: BrainSpace) -> bool:
    """Whether some of the vertices of `space` are on a mesh that is not at hand."""
    return any("vertices" in part and not _is_fsaverage(part) for part in _parts(space))


def _parts(space: BrainSpace) -> list[dict[str, Any]]:
    """The structures of a surface or CIFTI space, in order: CIFTI's models, each with its side."""
    hemispheres = space.geometry.get("hemispheres", {})
    return [{"side": side, "vertices": np.arange(n), "n_vertices": n} for side, n in hemispheres.items()] + [
        {"side": CORTEX.get(model["structure"]), **model} for model in space.geometry.get("models", ())
    ]


def _is_fsaverage(part: dict[str, Any]) -> bool:
    return part["side"] in ("left", "right") and part["n_vertices"] in _FSAVERAGE_SIZES


def _upright(targets: np.ndarray, affine: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The same grid with its axes in the order and direction nearest to RAS."""
    from nibabel import orientations

    order = orientations.io_orientation(affine)
    turned = affine @ orientations.inv_ornt_aff(order, targets.shape)
    return orientations.apply_orientation(targets, order), turned


def _is_mni(shape: tuple[int, ...], affine: np.ndarray, code: int | None = None) -> bool:
    """Whether an upright grid has the box of a standard MNI template, or is as large and says it is MNI.

    Overlap with the template would not do: a head in its own space lies near the origin too.
    """
    sizes = np.diag(affine)[:3]
    if not np.allclose(affine[:3, :3], np.diag(sizes), atol=1e-4):
        return False
    corners = affine[:3, 3] + np.outer([0, 1], sizes * (np.array(shape) - 1))
    misfit = np.abs(_MNI_BOXES - corners).max(axis=(1, 2)).min()
    return bool(misfit <= (30 if code == NIFTI_MNI else np.clip(sizes.max(), 1.5, 10)))


@cache
def cortex() -> Cortex:
    from nilearn import datasets

    meshes, depth = datasets.load_fsaverage(), datasets.load_fsaverage_data(data_type="sulcal")
    inflated, pial, white = (
        np.stack([meshes[name].parts[side].coordinates for side in ("left", "right")])
        for name in ("inflated", "pial", "white_matter")
    )
    sulci = np.stack([depth.data.parts[side] for side in ("left", "right")]) > 0
    grey = np.where(sulci, 190, 228).astype(np.uint8)
    return Cortex(inflated, (pial + white) / 2, meshes["inflated"].parts["left"].faces, grey)


@cache
def _template() -> tuple[np.ndarray, np.ndarray]:
    """The MNI152 T1 image at 2 mm as a few pale greys on white, which compress well, and its affine."""
    import nibabel
    from nilearn import datasets

    image = nibabel.load(datasets.MNI152_FILE_PATH).slicer[20:177:2, 22:213:2, :161:2]
    t1 = np.asarray(image.dataobj).astype(np.uint8)
    return np.where(t1 > 0, 120 + t1 // 16 * 8, 255).astype(np.uint8), image.affine


def _nearest(targets: np.ndarray, affine: np.ndarray, coordinates: list[np.ndarray]) -> np.ndarray:
    """The target of an upright grid at x, y and z `coordinates`, which broadcast together."""
    voxels = [
        np.clip(np.floor((mm - affine[axis, 3]) / affine[axis, axis] + 0.5), -1, targets.shape[axis])
        for axis, mm in enumerate(coordinates)
    ]
    return np.pad(targets, 1, constant_values=-1)[tuple(voxel.astype(int) + 1 for voxel in voxels)]


def _on_template(targets: np.ndarray, affine: np.ndarray) -> Backdrop:
    grey, grid = _template()
    axes = [grid[axis, 3] + grid[axis, axis] * np.arange(n) for axis, n in enumerate(grey.shape)]
    return Backdrop(
        grey, _nearest(targets, affine, [*np.ix_(*axes)]), grid, True, "slices of the MNI152 template"
    )


def _on_cortex(targets: np.ndarray, affine: np.ndarray) -> Backdrop:
    nearest = _nearest(targets, affine, [*np.moveaxis(cortex().middle, -1, 0)])
    note = "the inflated fsaverage5 cortex, each vertex showing its nearest voxel (an approximate projection)"
    return Backdrop(cortex().grey, nearest, None, True, note)


def _on_own_grid(targets: np.ndarray, affine: np.ndarray) -> Backdrop:
    grey = np.where(targets >= 0, 205, 255).astype(np.uint8)
    note = "slices of the recording's own grid, which is not known to be in MNI space"
    return Backdrop(grey, targets, affine, False, note)
