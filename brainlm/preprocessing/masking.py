"""The brain in a volume that came without a mask."""

import numpy as np

from brainlm.data.space import BrainSpace

# Air is darker than this share of the brightest tissue, and fills at least this share of an unstripped image.
AIR_BRIGHTNESS, LEAST_AIR = 0.1, 0.2
# Tissue in a raw image is at least so many standard deviations above zero.
LEAST_TISSUE_SNR = 5.0


def brain_voxels(raw: np.ndarray, space: BrainSpace) -> np.ndarray:
    """(n_targets,) which voxels of (n_volumes, n_targets) BOLD are not background.

    Background is what is zero or missing throughout, and the dark air around a head. Air is looked for only
    in images of raw intensities that have some, so a skull-stripped or standardised image loses nothing.
    """
    from scipy import ndimage

    with np.errstate(invalid="ignore", over="ignore"):
        filled = np.zeros(raw.shape[1], dtype=bool)
        for volume in raw:
            filled |= np.abs(volume) > 0
        sample = raw[:: max(1, len(raw) // 16)]
        means, deviations = sample.mean(axis=0), sample.std(axis=0)
    varying = deviations > 0
    if not varying.any():
        return filled
    bright = np.percentile(means[varying], 98)
    dark = varying & (np.abs(means) < AIR_BRIGHTNESS * bright)
    tissue = varying & (means > bright / 2)
    is_raw = tissue.any() and bright > LEAST_TISSUE_SNR * np.median(deviations[tissue])
    if not is_raw or dark.sum() < LEAST_AIR * varying.sum():
        return filled
    # Dark voxels inside the head are signal dropout, not air.
    return filled & ndimage.binary_fill_holes(space.unmask(filled & ~dark) > 0).flat[space.indices]
