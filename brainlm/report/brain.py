"""Any per-target values, drawn on the brain.

maps = [brain_map(subject, values) for subject in result.subjects]
html = brain_figures(maps, Scale.signed("Unique R²", maps), "Variance that only surprisal explains")
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup

from brainlm.data.space import BrainSpace, Regions
from brainlm.encoding.results import SubjectResult
from brainlm.report.anatomy import Backdrop, backdrops, cortex, lacks_mesh
from brainlm.report.encoding_figures import short_name
from brainlm.report.page import PAGE_INCHES, PALETTE, figure_html, new_figure, render

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure

# A cell's colour is one byte: 0 for none, then this many levels in full colour, then the same levels faded.
LEVELS = 127
MAX_MAPS = 4
_FADED_OPACITY = 0.3
_N_SLICES = 6
_PIXELS_PER_MM = 1.3


@dataclass(frozen=True, eq=False)
class BrainMap:
    """(n_targets,) `values` over `space`. NaN has no colour, and targets that are not `strong` are faded."""

    label: str
    space: BrainSpace
    values: np.ndarray
    strong: np.ndarray | None = None
    regions: Regions | None = None


@dataclass(frozen=True)
class Scale:
    """How values become colours: a matplotlib colour map from `low` to `high`, or one per category."""

    label: str
    low: float
    high: float
    colormap: str = "viridis"
    categories: tuple[str, ...] = ()

    @classmethod
    def signed(cls, label: str, maps: Sequence[BrainMap]) -> "Scale":
        """Blue below zero and red above, wide enough for every value of `maps`."""
        limit = max(np.nanmax(np.abs(one.values), initial=0.01) for one in maps)
        return cls(label, -float(limit), float(limit), "RdBu_r")

    @classmethod
    def categorical(cls, label: str, names: Sequence[str]) -> "Scale":
        """For values that are positions in `names`."""
        return cls(label, -0.5, len(names) - 0.5, "turbo", tuple(names))

    def colours(self) -> "Colormap":
        from matplotlib import colormaps, colors

        n = len(self.categories)
        if 0 < n <= len(PALETTE):
            return colors.ListedColormap(PALETTE[:n])
        return colormaps[self.colormap].resampled(n or LEVELS)

    def codes(self, brain: BrainMap) -> np.ndarray:
        """(n_targets,) uint8 rows of `palette`."""
        position = (np.nan_to_num(brain.values) - self.low) / ((self.high - self.low) or 1)
        codes = 1 + np.clip(np.floor(position * LEVELS), 0, LEVELS - 1)
        if brain.strong is not None:
            codes += LEVELS * ~brain.strong
        return np.where(np.isnan(brain.values), 0, codes).astype(np.uint8)

    def palette(self) -> np.ndarray:
        """(1 + 2 * LEVELS, 4) red, green, blue and opacity, from 0 to 1."""
        colours = self.colours()((np.arange(LEVELS) + 0.5) / LEVELS)
        # What is nearly white, as around the zero of a signed scale, lets the anatomy show through.
        colours[:, 3] = np.clip(5 * (1 - colours[:, :3].min(axis=1)), 0.3, 1)
        return np.vstack([np.zeros(4), colours, colours * [1, 1, 1, _FADED_OPACITY]])


def mappable(subjects: Sequence[SubjectResult]) -> list[SubjectResult]:
    """Those whose targets are more than plain columns."""
    return [each for each in subjects if each.parcels is not None or each.space.kind != "columns"]


def brain_map(subject: SubjectResult, values: np.ndarray, strong: np.ndarray | None = None) -> BrainMap:
    """A value for each row of `subject.scores`. Where those are region means, each paints its parcel."""
    values = np.asarray(values, dtype=float)
    strong = np.ones(len(values), dtype=bool) if strong is None else np.asarray(strong)
    if subject.parcels is None:
        return BrainMap(subject.subject, subject.space, values, strong, subject.membership)
    space, parcels = subject.parcels
    rows = parcels.labels
    return BrainMap(subject.subject, space, np.append(values, np.nan)[rows], strong[rows], parcels)


def mean_map(maps: Sequence[BrainMap]) -> BrainMap | None:
    """The mean where at least half of the maps have a value; None unless several share a template's grid."""
    first = maps[0].space

    def same_grid(space: BrainSpace) -> bool:
        if (space.kind, space.shape, space.geometry) != (first.kind, first.shape, first.geometry):
            return False
        return space.affine is None or first.affine is None or np.allclose(space.affine, first.affine)

    if len(maps) < 2 or not all(same_grid(one.space) for one in maps):
        return None
    # Equal grids of heads in their own spaces are not aligned.
    if not any(backdrop.template for backdrop in backdrops(first)):
        return None
    total, count = np.zeros((2, int(np.prod(first.shape))))
    for one in maps:
        total[one.space.indices] += np.nan_to_num(one.values)
        count[one.space.indices] += ~np.isnan(one.values)
    kept = np.flatnonzero(count >= len(maps) / 2)
    regions = maps[0].regions
    if regions is not None:
        regions = Regions(regions.names, first.unmask(regions.labels, -1).flat[kept].astype(int))
    space = BrainSpace(first.kind, first.shape, kept, first.affine, geometry=first.geometry)
    return BrainMap(f"Mean of {len(maps)}", space, total[kept] / count[kept], regions=regions)


def brain_figures(maps: Sequence[BrainMap], scale: Scale, what: str, *, simulated: bool = False) -> Markup:
    """A figure of the cortex and one of slices, as far as the spaces allow, with a row per map.

    `what` opens the captions. Only the first `MAX_MAPS` are drawn, and plain columns give nothing.
    """
    rows: dict[str, list[tuple[str, Backdrop, np.ndarray]]] = {}
    for brain in maps[:MAX_MAPS]:
        for backdrop in backdrops(brain.space):
            rows.setdefault(backdrop.note, []).append(
                (brain.label, backdrop, backdrop.spread(scale.codes(brain), 0))
            )
    undrawn = [brain.label for brain in maps if lacks_mesh(brain.space)]
    figures = [
        figure_html(_figure(drawn, scale), f"{what}, on {note}", f"{what}, on {note}.", simulated=simulated)
        for note, drawn in rows.items()
    ]
    return render("brain.html", figures=figures, undrawn=undrawn, n_more=len(maps) - MAX_MAPS)


def _figure(rows: Sequence[tuple[str, Backdrop, np.ndarray]], scale: Scale) -> "Figure":
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize
    from matplotlib.patches import Patch

    on_surface = rows[0][1].affine is None
    figure = new_figure(PAGE_INCHES, 0.95 + (1.75 if on_surface else 2.0) * len(rows))
    column = figure.subplots(len(rows), squeeze=False)[:, 0]
    for axes, (label, backdrop, codes) in zip(column, rows, strict=True):
        (_draw_cortex if on_surface else _draw_slices)(axes, backdrop, codes, scale.palette())
        axes.set_yticks([])
        axes.set_ylabel(label[:24], fontsize=9)
        axes.tick_params(length=0, labelsize=8)
        axes.spines[:].set_visible(False)
    if scale.categories:
        # Under a colour bar, the names of several models would run into each other.
        keys = [Patch(color=scale.colours()(number)) for number in range(len(scale.categories))]
        names = map(short_name, scale.categories)
        figure.legend(keys, names, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
        return figure
    colours = ScalarMappable(Normalize(scale.low, scale.high), scale.colours())
    bar = figure.colorbar(
        colours,
        ax=list(column),
        location="bottom",
        fraction=0.1 / figure.get_figheight(),
        aspect=55,
        pad=0.1 / len(rows),
    )
    bar.set_label(scale.label, size=9)
    bar.ax.tick_params(labelsize=8)
    bar.ax.spines[:].set_visible(False)
    return figure


def _blend(grey: np.ndarray, codes: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """(..., 3) colours from 0 to 1."""
    colour, opacity = np.split(palette[codes], [3], axis=-1)
    return opacity * colour + (1 - opacity) * grey[..., None] / 255


def _draw_slices(axes: "Axes", backdrop: Backdrop, codes: np.ndarray, palette: np.ndarray) -> None:
    """Axial slices seen from above, evenly spread over the targets."""
    assert backdrop.affine is not None
    occupied = np.flatnonzero((backdrop.targets >= 0).any(axis=(0, 1)))
    if not len(occupied):
        occupied = np.arange(codes.shape[2])
    # A whole brain's lowest and highest slices hold little but its edge.
    margin = 0.25 if len(occupied) > 2 * _N_SLICES else 0.0
    quantiles = np.linspace(margin, 1 - 0.6 * margin, _N_SLICES)
    cuts = np.unique(np.quantile(occupied, quantiles, method="nearest")).astype(int)
    slices = _blend(backdrop.grey[:, :, cuts], codes[:, :, cuts], palette).transpose(2, 1, 0, 3)
    strip = np.hstack([*np.pad(slices, ((0, 0), (0, 0), (0, 1), (0, 0)), constant_values=1)])
    sizes = np.linalg.norm(backdrop.affine[:3, :3], axis=0)
    axes.imshow(strip, origin="lower", aspect=sizes[1] / sizes[0], interpolation="nearest")
    heights = backdrop.affine[2] @ np.broadcast_arrays(codes.shape[0] / 2, codes.shape[1] / 2, cuts, 1)
    centres = (codes.shape[0] + 1) * np.arange(len(cuts)) + (codes.shape[0] - 1) / 2
    axes.set_xticks(centres, [f"L    z = {height:.0f}    R" for height in heights])


def _draw_cortex(axes: "Axes", backdrop: Backdrop, codes: np.ndarray, palette: np.ndarray) -> None:
    colours = _blend(backdrop.grey, codes, palette)
    views = {
        "Left, lateral": (0, -1),
        "Left, medial": (0, 1),
        "Right, medial": (1, -1),
        "Right, lateral": (1, 1),
    }
    pictures = []
    for side, eye in views.values():
        vertices, light = _side_view(side, eye)
        pictures.append(np.where(vertices[..., None] >= 0, colours[side, vertices] * light[..., None], 1))
    axes.imshow(np.hstack(pictures), origin="lower", interpolation="nearest")
    axes.set_xticks(pictures[0].shape[1] * (np.arange(len(views)) + 0.5), list(views))


@cache
def _side_view(side: int, eye: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's vertex (or -1) and light, for a hemisphere seen from the left (-1) or the right (1).

    Made once, this turns every map into a look-up, where a 3-D plot takes about a second a view.
    """
    width, height = int(228 * _PIXELS_PER_MM), int(152 * _PIXELS_PER_MM)
    faces = cortex().faces
    points = cortex().inflated[side][:, [1, 2, 0]] * [eye, 1, eye] * _PIXELS_PER_MM + [
        width / 2,
        height / 2,
        0,
    ]
    normals = np.cross(*(points[faces[:, corner]] - points[faces[:, 0]] for corner in (1, 2)))
    faces, normals = faces[normals[:, 2] > 0], normals[normals[:, 2] > 0]
    corners = points[faces]
    first = np.ceil(corners[:, :, :2].min(axis=1))
    spans = corners[:, :, :2].max(axis=1) - first
    # Barycentric weights of a pixel (x, y, 1) in each face.
    weights_of = np.linalg.inv(np.dstack([corners[:, :, :2], np.ones(faces.shape)]))
    hits = []
    for step in itertools.product(range(int(spans.max()) + 1), repeat=2):
        near = np.flatnonzero((spans >= step).all(axis=1))
        pixels = first[near] + step
        weights = np.einsum("fi,fij->fj", np.column_stack([pixels, np.ones(len(near))]), weights_of[near])
        inside = (weights >= -1e-9).all(axis=1)
        hits.append((near[inside], pixels[inside].astype(int), weights[inside].argmax(axis=1)))
    face, pixel, corner = map(np.concatenate, zip(*hits, strict=True))
    nearest_first = np.argsort(-corners[face, :, 2].sum(axis=1), kind="stable")
    flat, shown = np.unique((pixel[:, 1] * width + pixel[:, 0])[nearest_first], return_index=True)
    face, corner = face[nearest_first[shown]], corner[nearest_first[shown]]
    vertices, light = np.full((height, width), -1), np.ones((height, width))
    vertices.flat[flat] = faces[face, corner]
    # A few levels of light keep the image small.
    light.flat[flat] = (
        0.6 + 0.4 * np.round(10 * normals[face, 2] / np.linalg.norm(normals[face], axis=1)) / 10
    )
    return vertices, light
