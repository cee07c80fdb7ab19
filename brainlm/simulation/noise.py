"""What a scanner records besides the response to words."""

from itertools import pairwise

import numpy as np
from scipy import ndimage

from brainlm.data.space import BrainSpace

# Gives a lag-one autocorrelation of about 0.4 at a TR of 2 s, once the white part is added.
_MEMORY_SECONDS = 3.4
_SMOOTHNESS_MM = 5.0
_NETWORK_MM = 20.0
_N_NETWORKS = 5


def smooth_maps(space: BrainSpace, n_maps: int, sigma_mm: float, rng: np.random.Generator) -> np.ndarray:
    """(n_maps, n_targets) Gaussian fields of unit variance."""
    assert space.affine is not None
    sigma = sigma_mm / np.linalg.norm(space.affine[:3, :3], axis=0)
    maps = np.empty((n_maps, space.n_targets), dtype=np.float32)
    for row in maps:
        field = ndimage.gaussian_filter(rng.standard_normal(space.shape, np.float32), sigma, mode="wrap")
        row[:] = field.flat[space.indices]
    return maps / np.sqrt(np.mean(maps**2))


def background(space: BrainSpace, n_volumes: int, tr: float, rng: np.random.Generator) -> np.ndarray:
    """(n_volumes, n_targets) noise of about unit variance: slow and local, slow and widespread, and white."""
    local = smooth_maps(space, n_volumes, _SMOOTHNESS_MM, rng)
    networks = smooth_maps(space, _N_NETWORKS, _NETWORK_MM, rng) / _N_NETWORKS**0.5
    slow = 0.6**0.5 * local + 0.15**0.5 * rng.standard_normal((n_volumes, _N_NETWORKS), np.float32) @ networks
    memory = np.exp(-tr / _MEMORY_SECONDS)
    slow[1:] *= np.sqrt(1 - memory**2)
    for before, volume in pairwise(slow):
        volume += memory * before
    return slow + 0.25**0.5 * rng.standard_normal(slow.shape, np.float32)


def head_motion(n_volumes: int, rng: np.random.Generator) -> np.ndarray:
    """(n_volumes, 6) shifts in millimetres and turns in radians: a slow walk with tremor and a few jerks."""
    jerks = rng.random((n_volumes, 1)) < 0.02
    walk = np.cumsum(rng.standard_normal((n_volumes, 6)) * np.where(jerks, 0.1, 0.01), axis=0)
    # A rotation moves the cortex, some 50 mm from the axis, as far as a translation does.
    return (walk + rng.normal(0, 0.02, walk.shape)) / [1, 1, 1, 50, 50, 50]


def artefacts(space: BrainSpace, motion: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(n_volumes, n_targets) effects of `motion` and of a slightly curved drift, in units of `background`."""
    time = np.linspace(-1, 1, len(motion))
    moved = (motion - motion.mean(axis=0)) / motion.std(axis=0)
    causes = np.column_stack([0.3 * moved, 1.2 * time, 0.3 * time**2]).astype(np.float32)
    return causes @ smooth_maps(space, causes.shape[1], 2 * _SMOOTHNESS_MM, rng)
