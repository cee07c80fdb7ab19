"""Made-up encoding results of any size and geometry, for tests of reports."""

import numpy as np
import pandas as pd

from brainlm.data.space import BrainSpace, Regions
from brainlm.encoding.results import EncodingResult, SubjectResult, TimeCourse
from brainlm.encoding.settings import EncodingSettings


def columns(n):
    return BrainSpace("columns", (n,), np.arange(n))


def mni_space(size=6):
    """An ellipsoid on FSL's grid, whose x axis runs from right to left."""
    shape = (180 // size + 1, 216 // size + 1, 180 // size + 1)
    affine = np.array([[-size, 0, 0, 90], [0, size, 0, -126], [0, 0, size, -72], [0, 0, 0, 1.0]])
    box = BrainSpace("volume", shape, np.arange(np.prod(shape)), affine)
    inside = np.linalg.norm((millimetres(box) - [0, -18, 10]) / [70, 88, 72], axis=1) < 1
    return BrainSpace("volume", shape, np.flatnonzero(inside), affine)


def millimetres(space):
    voxels = np.column_stack(np.unravel_index(space.indices, space.shape))
    return voxels @ space.affine[:3, :3].T + space.affine[:3, 3]


def surface_space(**hemispheres):
    n = sum(hemispheres.values())
    return BrainSpace("surface", (n,), np.arange(n), geometry={"hemispheres": hemispheres})


def _scores(rng, gain):
    baseline = rng.normal(0.1, 0.03, len(gain))
    gain = gain + rng.normal(0, 0.005, len(gain))
    q = np.where(gain > 0.05, 1e-4, 0.6)
    tests = dict.fromkeys(("p", "q", "p_gain", "q_gain"), q)
    return {"r": baseline + gain, "r_baseline": baseline, "r_gain": gain, **tests, "ceiling": np.nan}


def made_up_result(space, names=("all",), n_subjects=1, *, gains=0.1, layers=(0, 1, 2), painted=False):
    """Regions are consecutive targets, with `gains`. If `painted`, their means are the targets."""
    rng = np.random.default_rng(0)
    membership = Regions(tuple(names), np.arange(space.n_targets) * len(names) // space.n_targets)
    gains, parcels = np.broadcast_to(gains, len(names)), None
    if painted:
        parcels, space = (space, membership), columns(len(names))
        membership = Regions(tuple(names), np.arange(len(names)))

    def tables(subject):
        regions = {"subject": subject, "region": names, "n_targets": membership.sizes, **_scores(rng, gains)}
        rows = [(subject, name, layer, *rng.random(2)) for name in names for layer in layers]
        return pd.DataFrame(regions), pd.DataFrame(
            rows, columns=["subject", "region", "layer", "r", "r_gain"]
        )

    subjects = [
        SubjectResult(
            f"s{number}",
            pd.DataFrame({"subject": f"s{number}", **_scores(rng, gains[membership.labels])}),
            *tables(f"s{number}"),
            layer=layers[-1] if layers else None,
            space=space,
            membership=membership,
            tr=2.0,
            delays=(2.0, 4.0),
            n_runs=3,
            n_volumes=300,
            validation="one run was held out",
            time_course=TimeCourse("run1", 2.0 * np.arange(100), *rng.normal(size=(2, 100, len(names)))),
            stretches=None,
            nulls={},
            exclusions=(),
            parcels=parcels,
        )
        for number in range(n_subjects)
    ]
    pairs = [(each.regions, each.layers) for each in subjects] + [tables("group")] * (n_subjects > 1)
    regions, by_layer = (pd.concat(each, ignore_index=True) for each in zip(*pairs, strict=True))
    settings = EncodingSettings(features=["activations" if layers else "surprisal"])
    scores = pd.concat([each.scores for each in subjects], ignore_index=True)
    return EncodingResult(tuple(subjects), scores, regions, by_layer, "some/model", settings, ())
