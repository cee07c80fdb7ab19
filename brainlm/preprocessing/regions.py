"""The region of each target."""

import numpy as np

from brainlm.data.errors import InputError
from brainlm.data.space import BrainSpace, Regions
from brainlm.io.atlases import Atlas
from brainlm.io.geometry import describe

# An atlas fits if this share of it falls on targets (a few small regions), or of the targets on it (a slab).
LEAST_OVERLAP = 0.25


def label_targets(space: BrainSpace, atlas: Atlas | None) -> tuple[tuple[str, ...], np.ndarray, list[str]]:
    """All region names, each target's position among them or -1, and notes.

    Without an atlas, named columns are the regions; otherwise there is one, ``all``.
    """
    if atlas is None:
        if space.names is None:
            return ("all",), np.zeros(space.n_targets, dtype=int), []
        return tuple(space.target_names), np.arange(space.n_targets), []
    keys = np.array(list(atlas.names))
    labels, covers = np.full(space.n_targets, -1), np.zeros(space.n_targets, dtype=int)
    share_of_atlas = 0.0
    for image in atlas.images:
        values = np.rint(image.at(space))
        inside = np.isin(values, keys)
        labels[inside] = np.searchsorted(keys, values[inside])
        covers += inside
        size = np.isin(np.rint(image.values), keys).sum()
        share_of_atlas += image.share_covered(inside.sum(), size, space) / len(atlas.images)
    if max(share_of_atlas, float(np.mean(labels >= 0))) < LEAST_OVERLAP:
        raise InputError(
            f"{atlas.source} hardly overlaps the BOLD ({describe(space)}): {share_of_atlas:.0%} of the atlas "
            f"falls on {np.mean(labels >= 0):.0%} of the targets. Give an atlas in the BOLD's space."
        )
    notes = list(atlas.notes)
    if shared := np.count_nonzero(covers > 1):
        notes.append(f"{shared} targets lie in several masks, and were given to the smallest.")
    return tuple(atlas.names.values()), labels, notes


def most_responsive(labels: np.ndarray, responses: np.ndarray, fraction: float) -> np.ndarray:
    """Keeps in each region the `fraction` of its targets, rounded up, with the highest `responses`."""
    narrowed = np.full_like(labels, -1)
    measured = np.flatnonzero((labels >= 0) & np.isfinite(responses))
    ranked = measured[np.lexsort((-responses[measured], labels[measured]))]
    for members in np.split(ranked, np.flatnonzero(np.diff(labels[ranked])) + 1):
        top = members[: int(np.ceil(round(fraction * len(members), 9)))]
        narrowed[top] = labels[top]
    return narrowed


def occupied(names: tuple[str, ...], labels: np.ndarray) -> tuple[Regions, list[str]]:
    """The regions that have a target, and the names of those that have none."""
    filled = np.bincount(labels[labels >= 0], minlength=len(names)) > 0
    renumbered = np.where(labels >= 0, (np.cumsum(filled) - 1)[labels], -1)
    kept = tuple(name for name, has in zip(names, filled, strict=True) if has)
    return Regions(kept, renumbered), [name for name, has in zip(names, filled, strict=True) if not has]
