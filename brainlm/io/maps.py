"""Writes one value per target in the geometry that the recording came in."""

from pathlib import Path
from typing import Any

import numpy as np

from brainlm.data.space import BrainSpace
from brainlm.io.geometry import cifti_axis

_ALIGNED = 2  # NIfTI's code for "aligned to something", where the input gave none.


def to_image(space: BrainSpace, values: np.ndarray, fill: float = 0.0) -> Any:
    """(n_targets,) values of a volume space as a NIfTI image, with `fill` elsewhere."""
    import nibabel as nib

    image = nib.Nifti1Image(space.unmask(values, fill), space.affine)
    image.set_sform(space.affine, code=space.geometry.get("code") or _ALIGNED)
    image.header.set_xyzt_units("mm")
    return image


def write_map(stem: Path, space: BrainSpace, values: np.ndarray, fill: float = 0.0) -> list[Path]:
    """Writes (n_targets,) values, and returns the files: none for plain columns.

    They are ``<stem>.nii.gz``, ``<stem>.dscalar.nii``, or ``<stem>_hemi-L.func.gii`` and its right twin.
    """
    if space.kind == "columns":
        return []
    import nibabel as nib

    images: dict[str, Any] = {}
    if space.kind == "volume":
        images[".nii.gz"] = to_image(space, values, fill)
    elif space.kind == "cifti":
        axes = (nib.cifti2.ScalarAxis([stem.name]), cifti_axis(space))
        images[".dscalar.nii"] = nib.Cifti2Image(space.unmask(values, fill)[None], axes)
        images[".dscalar.nii"].nifti_header.set_intent("ConnDenseScalar")
    else:
        hemispheres = space.geometry["hemispheres"]
        parts = np.split(space.unmask(values, fill), np.cumsum(list(hemispheres.values()))[:-1])
        for side, part in zip(hemispheres, parts, strict=True):
            known = side != "unknown"
            meta = nib.gifti.GiftiMetaData(
                {"AnatomicalStructurePrimary": f"Cortex{side.title()}"} if known else {}
            )
            suffix = f"_hemi-{side[0].upper()}.func.gii" if known else ".func.gii"
            images[suffix] = nib.GiftiImage(meta=meta, darrays=[nib.gifti.GiftiDataArray(part)])
    paths = [stem.with_name(stem.name + suffix) for suffix in images]
    for path, image in zip(paths, images.values(), strict=True):
        image.to_filename(path)
    return paths
