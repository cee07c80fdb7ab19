"""Images with one value per place, such as masks, atlases and localiser maps, and their values at targets."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from brainlm.data.errors import InputError
from brainlm.data.space import BrainSpace
from brainlm.io.files import reading
from brainlm.io.geometry import AFFINE_TOLERANCE, CORTEX, describe, gifti_side, hemisphere, space_code


@dataclass(frozen=True, eq=False)
class BrainImage:
    """Values on whichever of these the file covers.

    Attributes
    ----------
    volume, affine : (x, y, z) values and their voxel-to-millimetre matrix.
    surfaces : (n_vertices,) values by hemisphere.
    columns : (n_columns,) values, one for each column of a recording.
    names : what the file calls its labels.
    oriented : false if the header gives no orientation, so that `affine` is nibabel's guess.
    """

    files: tuple[Path, ...]
    volume: np.ndarray | None = None
    affine: np.ndarray | None = None
    surfaces: dict[str, np.ndarray] = field(default_factory=dict)
    columns: np.ndarray | None = None
    names: dict[int, str] = field(default_factory=dict)
    oriented: bool = True

    @property
    def values(self) -> np.ndarray:
        """Every finite value, in one vector."""
        parts = [part for part in (self.volume, self.columns, *self.surfaces.values()) if part is not None]
        values = np.concatenate([part.ravel() for part in parts])
        return values[np.isfinite(values)]

    def at(self, space: BrainSpace) -> np.ndarray:
        """(n_targets,) the value nearest to each target; NaN where the image does not reach."""
        if self.columns is not None and space.shape == self.columns.shape:
            return self.columns[space.indices]
        if space.kind == "volume" and self.volume is not None:
            self._require_orientation(space)
            return self._at_voxels(np.column_stack(np.unravel_index(space.indices, space.shape)), space)
        if space.kind == "surface" and self.surfaces:
            parts = [self._surface(side, n, space) for side, n in space.geometry["hemispheres"].items()]
        elif space.kind == "cifti" and self.columns is None:
            parts = [
                self._surface(CORTEX.get(model["structure"], ""), model["n_vertices"], space)[
                    model["vertices"]
                ]
                if "vertices" in model
                else self._at_voxels(np.array(model["voxels"]), space)
                for model in space.geometry["models"]
            ]
        else:
            raise self._mismatch(space)
        return np.concatenate(parts)[space.indices]

    def share_covered(self, n_targets: int, n_places: int, space: BrainSpace) -> float:
        """The size of `n_targets` targets of `space`, relative to that of `n_places` places of this image."""
        if space.kind != "volume" or self.affine is None or space.affine is None:
            return n_targets / n_places
        return n_targets * abs(np.linalg.det(np.linalg.solve(self.affine, space.affine))) / n_places

    def _require_orientation(self, space: BrainSpace) -> None:
        assert self.volume is not None and self.affine is not None and space.affine is not None
        same_grid = self.volume.shape == space.shape and np.allclose(
            self.affine, space.affine, atol=AFFINE_TOLERANCE
        )
        if not same_grid and not (self.oriented and space.geometry.get("code") != 0):
            raise InputError(
                f"{self.files[0]} cannot be laid over the BOLD: {'the BOLD' if self.oriented else 'it'} has "
                "no orientation (its qform and sform codes are 0). Save it again with its affine."
            )

    def _at_voxels(self, voxels: np.ndarray, space: BrainSpace) -> np.ndarray:
        from nibabel.affines import apply_affine

        values = np.full(len(voxels), np.nan)
        if self.volume is not None and self.affine is not None and space.affine is not None:
            nearest = np.floor(apply_affine(np.linalg.solve(self.affine, space.affine), voxels) + 0.5).astype(
                int
            )
            inside = ((nearest >= 0) & (nearest < self.volume.shape)).all(axis=1)
            values[inside] = self.volume[tuple(nearest[inside].T)]
        return values

    def _surface(self, side: str, n_vertices: int, space: BrainSpace) -> np.ndarray:
        if "unknown" in (side, *self.surfaces):
            if len(self.surfaces) > 1 or len(space.geometry.get("hemispheres", ())) != 1:
                raise InputError(
                    f"{self.files[0]}: cannot tell which hemispheres go together. "
                    "Put hemi-L or hemi-R in the name of each surface file."
                )
            side = next(iter(self.surfaces))
        values = self.surfaces.get(side, np.full(n_vertices, np.nan))
        if len(values) != n_vertices:
            raise self._mismatch(space)
        return values

    def _mismatch(self, space: BrainSpace) -> InputError:
        parts = [f"{len(values)} {side} vertices" for side, values in self.surfaces.items()]
        parts += ["a volume"] if self.volume is not None else []
        parts += [f"{len(self.columns)} values"] if self.columns is not None else []
        return InputError(
            f"{self.files[0]} has {' and '.join(parts)}, but the BOLD has {describe(space)}. "
            "Give a file in the geometry of the BOLD."
        )


def read_image(path: Path) -> BrainImage:
    """Reads NIfTI, MGZ, CIFTI, GIFTI, .annot or a .npy vector. The other hemisphere's file is read too."""
    import nibabel as nib

    with reading(path, "a brain image"):
        if path.suffix == ".npy":
            return BrainImage((path,), columns=_one_map(np.load(path, allow_pickle=False), path))
        if path.name.endswith((".annot", ".gii", ".gii.gz")):
            return _read_surfaces(path)
        image = nib.load(path)
        return _from_cifti(image, path) if isinstance(image, nib.Cifti2Image) else from_volume(image, path)


def from_volume(image: Any, path: Path) -> BrainImage:
    """From a nibabel volume."""
    values = np.asarray(image.dataobj, dtype=np.float32)
    if values.ndim < 3 or np.prod(values.shape[3:]) > 1:
        raise InputError(
            f"{path}: expected one 3-D image, but its shape is {values.shape}. Save a single map."
        )
    # Formats other than NIfTI have no such codes.
    oriented = not hasattr(image.header, "get_sform") or bool(space_code(image))
    return BrainImage((path,), values.reshape(values.shape[:3]), image.affine, oriented=oriented)


def read_mask(path: Path) -> BrainImage:
    """An image that is positive inside the mask."""
    image = read_image(path)
    values = image.values
    if len(np.unique(values[values != 0])) > 1 and np.abs(values - np.rint(values)).max() > 0.01:
        raise InputError(f"{path} is a map of graded values, not a mask. Threshold it to 0 and 1.")
    if not (values > 0).any():
        raise InputError(f"{path}: the mask is empty. Give one that is 1 inside the brain or region.")
    return image


def _one_map(values: np.ndarray, path: Path) -> np.ndarray:
    if np.squeeze(values).ndim > 1:
        raise InputError(
            f"{path}: expected one value per target, but its shape is {values.shape}. Save one map."
        )
    return np.array(values, dtype=np.float32).ravel()


def _from_cifti(image: Any, path: Path) -> BrainImage:
    maps, places = image.header.get_axis(0), image.header.get_axis(1)
    values = _one_map(np.asarray(image.dataobj), path)
    surfaces, volume = {}, None
    for structure, n_vertices in places.nvertices.items():
        if structure in CORTEX:
            own = places.name == structure
            surfaces[CORTEX[structure]] = np.full(n_vertices, np.nan, np.float32)
            surfaces[CORTEX[structure]][places.vertex[own]] = values[own]
    if places.volume_mask.any():
        volume = np.full(places.volume_shape, np.nan, np.float32)
        volume[tuple(places.voxel[places.volume_mask].T)] = values[places.volume_mask]
    names = {int(key): label[0] for key, label in maps.label[0].items()} if hasattr(maps, "label") else {}
    return BrainImage((path,), volume, places.affine, surfaces, names=names)


def _read_surfaces(path: Path) -> BrainImage:
    named, other = hemisphere(path)
    files = (path, other) if named and (other.exists() or other.is_symlink()) else (path,)
    return from_surfaces({side: (values, names) for side, values, names in map(_read_surface, files)}, files)


def from_surfaces(parts: dict[str, tuple[np.ndarray, dict[int, str]]], files: tuple[Path, ...]) -> BrainImage:
    """From each side's values and label names. The right's labels are numbered after the left's."""
    surfaces: dict[str, np.ndarray] = {}
    names: dict[int, str] = {}
    shared = set.intersection(*(set(own.values()) for _, own in parts.values())) if len(parts) > 1 else set()
    shift = 0
    for side, (values, table) in sorted(parts.items()):
        # Workbench gives even a statistical map a table, which names only 0.
        own = {key: name for key, name in table.items() if key > 0}
        surfaces[side] = np.where(values > 0, values + shift, 0) if own else values
        names |= {key + shift: f"{side[0]}h.{name}" if name in shared else name for key, name in own.items()}
        shift += int(np.nanmax([*own, np.nanmax(values)])) if own else 0
    return BrainImage(files, surfaces=surfaces, names=names)


def _read_surface(path: Path) -> tuple[str, np.ndarray, dict[int, str]]:
    import nibabel as nib

    with reading(path, "a surface map"):
        if path.suffix == ".annot":
            return hemisphere(path)[0] or "unknown", *_read_annotation(path)
        image: Any = nib.load(path)
        values = _one_map(np.stack([array.data for array in image.darrays]), path)
        # nibabel gives a label without text no such attribute.
        names = {each.key: each.label for each in image.labeltable.labels if getattr(each, "label", "")}
        return gifti_side(image, path) or "unknown", values, names


def _read_annotation(path: Path) -> tuple[np.ndarray, dict[int, str]]:
    """Each vertex's row of the colour table, counted from 1 with 0 for no region, and the rows' names."""
    from nibabel.freesurfer import read_annot

    rows, colours, names = read_annot(path)
    named = np.arange(len(colours))
    if len(names) < len(colours):
        # The table skips some numbers. nibabel leaves their rows black, but closes the gaps among the names.
        named = np.flatnonzero(colours[:, -1])
        named = named if len(named) == len(names) else np.append(0, named)
    return rows + 1.0, {int(row) + 1: name.decode() for row, name in zip(named, names, strict=True)}
