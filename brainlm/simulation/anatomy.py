"""A coarse brain in MNI space, and the regions that are planted in it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from brainlm.data.space import BrainSpace, Regions
from brainlm.io.geometry import NIFTI_MNI

REGION_RADIUS_MM = 28.0
_MNI_CORNER = np.array([-76.0, -112.0, -68.0])
_MNI_EXTENT = np.array([152.0, 188.0, 152.0])


@dataclass(frozen=True)
class PlantedRegion:
    """Grey matter around `centre` (MNI millimetres) and its mirror image in the other hemisphere.

    `depth` is the layer that it follows, as a fraction of the model's blocks.
    """

    name: str
    follows: Literal["activations", "surprisal", "word_rate", "nothing"]
    centre: tuple[float, float, float]
    depth: float | None = None


# The places only make the maps look familiar; they are no claim about what those parts of a brain do.
PLANTED = (
    PlantedRegion("early_layer", "activations", (-58, -12, -20), depth=0.0),
    PlantedRegion("middle_layer", "activations", (-48, -62, 26), depth=0.5),
    PlantedRegion("late_layer", "activations", (-18, 48, 30), depth=1.0),
    PlantedRegion("surprisal", "surprisal", (-50, 24, 8)),
    PlantedRegion("word_rate", "word_rate", (-54, -22, 16)),
    PlantedRegion("noise", "nothing", (-16, -94, 0)),
)


def grey_matter(voxel_size: float) -> BrainSpace:
    """The voxels of a regular grid that hold much grey matter in nilearn's MNI152 template."""
    from nilearn import datasets, image

    shape = tuple(int(n) + 1 for n in _MNI_EXTENT // voxel_size)
    affine = np.diag([voxel_size, voxel_size, voxel_size, 1.0])
    affine[:3, 3] = _MNI_CORNER + _MNI_EXTENT % voxel_size / 2
    template = image.smooth_img(datasets.load_mni152_gm_template(resolution=2), voxel_size)
    density = image.resample_img(template, affine, shape, interpolation="linear").get_fdata()
    return BrainSpace(
        "volume", shape, np.flatnonzero(density > 0.3), affine=affine, geometry={"code": NIFTI_MNI}
    )


def plant_regions(space: BrainSpace) -> Regions:
    """Gives each voxel to the nearest of `PLANTED`, if one is within reach."""
    from nibabel.affines import apply_affine

    positions = apply_affine(space.affine, np.column_stack(np.unravel_index(space.indices, space.shape)))
    positions[:, 0] = -np.abs(positions[:, 0])
    distances = np.linalg.norm(positions[:, None] - [region.centre for region in PLANTED], axis=2)
    labels = np.where(distances.min(axis=1) <= REGION_RADIUS_MM, distances.argmin(axis=1), -1)
    return Regions(tuple(region.name for region in PLANTED), labels)
