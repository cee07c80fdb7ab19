"""What the targets of a recording are, and which regions they form."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True, eq=False)
class BrainSpace:
    """Where each target (a voxel, a vertex or a column) lies in the input's own geometry.

    Attributes
    ----------
    kind : the geometry of the input.
    shape : the whole input without time: (x, y, z) for a volume, else (n_columns,).
    indices : (n_targets,) increasing flat C-order positions of the targets within `shape`.
    affine : (4, 4) voxel-to-millimetre matrix of a volume.
    names : one for each of the input's columns, where it names them.
    geometry : what else a writer needs to rebuild the input's format; JSON values only.
    """

    kind: Literal["columns", "volume", "surface", "cifti"]
    shape: tuple[int, ...]
    indices: np.ndarray
    affine: np.ndarray | None = None
    names: tuple[str, ...] | None = None
    geometry: dict[str, Any] = field(default_factory=dict)

    @property
    def n_targets(self) -> int:
        return len(self.indices)

    @property
    def nouns(self) -> tuple[str, str]:
        """What one target is called, and several."""
        nouns = {"volume": ("voxel", "voxels"), "surface": ("vertex", "vertices")}
        return nouns.get(self.kind, ("target", "targets"))

    @property
    def target_names(self) -> list[str]:
        """Each target's column name, its voxel as ``i_j_k``, or its column number."""
        if self.names is not None:
            return [self.names[index] for index in self.indices]
        positions = np.column_stack(np.unravel_index(self.indices, self.shape))
        return ["_".join(map(str, position)) for position in positions.tolist()]

    def unmask(self, values: np.ndarray, fill: float = 0.0) -> np.ndarray:
        """Puts (n_targets,) values back in an array of `shape`, with `fill` elsewhere."""
        full = np.full(self.shape, fill, dtype=np.float32)
        full.flat[self.indices] = values
        return full


@dataclass(frozen=True, eq=False)
class Regions:
    """Named sets of targets that do not overlap.

    Attributes
    ----------
    names : (n_regions,); each has at least one target.
    labels : (n_targets,) position in `names`, or -1 for a target in no region.
    """

    names: tuple[str, ...]
    labels: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """(n_regions,) number of targets."""
        return np.bincount(self.labels[self.labels >= 0], minlength=len(self.names))

    def mean(self, values: np.ndarray, targets: slice = slice(None)) -> np.ndarray:
        """Region means (..., n_regions) of values (..., n_targets).

        With `targets`, `values` holds just those, and the results of all batches add up to the means.
        """
        from scipy import sparse

        labels = self.labels[targets]
        inside = np.flatnonzero(labels >= 0)
        weights = sparse.csr_array(
            (1 / self.sizes[labels[inside]], (labels[inside], inside)), shape=(len(self.names), len(labels))
        )
        return (weights @ values.reshape(-1, len(labels)).T).T.reshape(*values.shape[:-1], -1)
