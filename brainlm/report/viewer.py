"""Brain maps to click through and turn, drawn by a small script that needs no network."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from brainlm.report.anatomy import backdrops, cortex
from brainlm.report.brain import LEVELS, MAX_MAPS, BrainMap, Scale
from brainlm.report.page import render


def brain_viewer(measures: Mapping[Scale, Sequence[BrainMap]], *, simulated: bool = False) -> Markup:
    """An interactive view of the first `MAX_MAPS` maps of each measure; nothing if none can be drawn."""
    blobs: dict[tuple[str, bytes], int] = {}

    def stored(values: np.ndarray, dtype: str) -> int:
        """The position of an array in the page's list, which holds equal ones once."""
        return blobs.setdefault((dtype, values.astype(dtype).tobytes()), len(blobs))

    maps: list[dict[str, Any]] = []
    mesh = None
    for scale, brains in measures.items():
        for brain in brains[:MAX_MAPS]:
            views = {}
            labels = np.full(len(brain.values), -1) if brain.regions is None else brain.regions.labels
            for backdrop in backdrops(brain.space):
                views["surface" if backdrop.affine is None else "volume"] = {
                    "shape": backdrop.grey.shape,
                    "affine": None if backdrop.affine is None else backdrop.affine.tolist(),
                    "grey": stored(backdrop.grey, "u1"),
                    "codes": stored(backdrop.spread(scale.codes(brain), 0), "u1"),
                    "regions": stored(backdrop.spread(labels.astype(np.int16), -1), "<i2"),
                }
            if "surface" in views:
                mesh = {
                    "points": stored(10 * cortex().inflated, "<i2"),
                    "faces": stored(cortex().faces, "<i2"),
                }
            if views:
                maps.append(
                    {
                        "label": f"{scale.label}: {brain.label}",
                        "low": scale.low,
                        "high": scale.high,
                        "categories": scale.categories,
                        "palette": stored(np.round(255 * scale.palette()), "u1"),
                        "names": () if brain.regions is None else brain.regions.names,
                        **views,
                    }
                )
    if not maps:
        return Markup()
    arrays = [(dtype, base64.b64encode(zlib.compress(content, 4)).decode()) for dtype, content in blobs]
    scene = {"maps": maps, "mesh": mesh, "arrays": arrays, "levels": LEVELS}
    return render("viewer.html", scene=scene, simulated=simulated)
