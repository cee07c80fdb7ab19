"""Story-listening fMRI in which what each region follows is known."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.data.run import Run
from brainlm.data.space import BrainSpace, Regions
from brainlm.data.transcript import Transcript
from brainlm.features.resampling import response_weights
from brainlm.simulation import noise
from brainlm.simulation.anatomy import PLANTED, PlantedRegion, grey_matter, plant_regions
from brainlm.simulation.settings import SimulationSettings
from brainlm.simulation.speech import time_like_speech

if TYPE_CHECKING:
    from brainlm.lm.model import LanguageModel

SILENCE_BEFORE, SILENCE_AFTER = 6.0, 12.0
# In scanner units. Small whole numbers keep the compressed files small, and rounding adds under 1% of noise.
BASELINE, NOISE_SD = 640.0, 5.0
# Shares of the signal of a region that follows the model: word rate; and, of the rest, what its voxels share.
_WORD_RATE_SHARE, _COMMON_SHARE = 0.15, 0.2


@dataclass(frozen=True, eq=False)
class Simulation:
    """Simulated runs, whose BOLD is drawn when it is loaded, and the truth behind them.

    Attributes
    ----------
    stories : the timed words by name. Each of `runs` holds one of them.
    truth : what each region follows, and each subject's response; JSON values only.
    """

    runs: tuple[Run, ...]
    stories: dict[str, Transcript]
    space: BrainSpace
    regions: Regions
    truth: dict[str, Any]


def time_stories(texts: Mapping[str, str], seed: int = 0) -> dict[str, Transcript]:
    """Times each text like speech. There must be one to test on, and another to train on."""
    if len(texts) < 2:
        raise InputError(f"A simulation needs two or more texts, the last for testing; got {len(texts)}.")
    generators = np.random.default_rng([seed, 0]).spawn(len(texts))
    return {
        name: time_like_speech(text, rng, name)
        for (name, text), rng in zip(texts.items(), generators, strict=True)
    }


def simulate_dataset(
    stories: Mapping[str, Transcript],
    lm: "LanguageModel",
    settings: SimulationSettings | None = None,
    progress: Progress = silent,
) -> Simulation:
    """Every subject hears each story once, but for the last: that is the test story, and is repeated."""
    settings = settings or SimulationSettings()
    space = grey_matter(settings.voxel_size)
    regions = plant_regions(space)
    layers = {region: round(region.depth * lm.n_layers) for region in PLANTED if region.depth is not None}
    features = _word_features(list(stories.values()), lm, layers, progress)
    *training, test = stories
    sessions = [(name, name) for name in training]
    sessions += [(f"{test}_{repeat + 1}", test) for repeat in range(settings.repeats)]

    runs, subjects = [], {}
    for number in range(1, settings.n_subjects + 1):
        subject = f"sim{number:02d}"
        rng = np.random.default_rng([settings.seed, number])
        # Each response is slower or faster than the canonical one, so no analysis fits it exactly.
        stretch = 1 + rng.choice([-1, 1]) * rng.uniform(0.05, 0.15)
        subjects[subject] = {"hrf_peak_seconds": round(5 * stretch, 2)}
        responses = [_response(story, settings.tr, stretch) for story in stories.values()]
        signals = _signals(responses, features, regions, settings.signal, rng)
        for name, story in sessions:
            signal = signals[list(stories).index(story)]
            motion = noise.head_motion(len(signal), rng).round(6)
            runs.append(
                Run(
                    name,
                    partial(_record, signal, motion, space, regions, settings.tr, int(rng.integers(2**63))),
                    space,
                    len(signal),
                    settings.tr,
                    start=-SILENCE_BEFORE,
                    transcript=stories[story],
                    subject=subject,
                    split="test" if story == test else "train",
                    confounds=motion,
                    masked=True,
                    source=f"simulated run {name} of {subject}",
                )
            )
    n_blocks = max(lm.n_layers, 1)
    truth = {
        "simulated": True,
        "model": {"name": lm.name, "revision": lm.revision, "n_layers": lm.n_layers},
        "settings": settings.model_dump(mode="json"),
        "regions": {
            region.name: {
                "index": index + 1,
                "n_voxels": int(regions.sizes[index]),
                "follows": region.follows if settings.signal else "nothing",
            }
            | ({"layer": layers[region], "depth": layers[region] / n_blocks} if region in layers else {})
            for index, region in enumerate(PLANTED)
        },
        "subjects": subjects,
        "test_story": test,
    }
    return Simulation(tuple(runs), dict(stories), space, regions, truth)


def _word_features(
    stories: Sequence[Transcript],
    lm: "LanguageModel",
    layers: Mapping[PlantedRegion, int],
    progress: Progress,
) -> dict[PlantedRegion, list[np.ndarray]]:
    """For each region that follows the model, each story's (n_words, n_units) z-scored features."""
    texts = [story.words for story in stories]
    outputs = list(lm.analyse(texts, layers=set(layers.values()), surprisal=True, progress=progress))
    features = {}
    for region in PLANTED:
        if region.follows in ("activations", "surprisal"):
            name = f"layer_{layers[region]}" if region in layers else "surprisal"
            values = [output[name].reshape(len(output[name]), -1) for output in outputs]
            stacked = np.concatenate(values)
            mean, sd = np.nanmean(stacked, axis=0), np.nanstd(stacked, axis=0)
            # A model without BOS has no surprisal for a first word, which then counts as average.
            features[region] = [np.nan_to_num((value - mean) / np.where(sd, sd, 1)) for value in values]
    return features


def _response(story: Transcript, tr: float, stretch: float) -> sparse.csr_array:
    """(n_volumes, n_words) what each word adds to each volume."""
    n_volumes = math.ceil((SILENCE_BEFORE + story.offsets.max() + SILENCE_AFTER) / tr)
    times = tr * np.arange(n_volumes) - SILENCE_BEFORE
    return response_weights(story.midpoints / stretch, times / stretch, tr, None)


def _signals(
    responses: Sequence[sparse.csr_array],
    features: Mapping[PlantedRegion, Sequence[np.ndarray]],
    regions: Regions,
    share: float,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Each story's (n_volumes, n_voxels in any region) noiseless BOLD, in units of the noise."""
    labels = regions.labels[regions.labels >= 0]
    rate = _standardised(np.concatenate([response.sum(axis=1)[:, None] for response in responses]))
    signal = np.zeros((len(rate), len(labels)), dtype=np.float32)
    for label, region in enumerate(PLANTED):
        voxels = labels == label
        if region.follows == "word_rate":
            signal[:, voxels] = rate
        elif region in features:
            design = np.concatenate([a @ b for a, b in zip(responses, features[region], strict=True)])
            if region.follows == "activations":
                common, own = np.split(rng.standard_normal((design.shape[1], 1 + voxels.sum())), [1], axis=1)
                design = design @ (_COMMON_SHARE**0.5 * common + (1 - _COMMON_SHARE) ** 0.5 * own)
            mixed = _WORD_RATE_SHARE**0.5 * rate + (1 - _WORD_RATE_SHARE) ** 0.5 * _standardised(design)
            signal[:, voxels] = _standardised(mixed)
    signal *= np.sqrt(share / (1 - share)) * rng.uniform(0.7, 1.3, len(labels))
    return np.split(signal, np.cumsum([response.shape[0] for response in responses])[:-1])


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _record(
    signal: np.ndarray, motion: np.ndarray, space: BrainSpace, regions: Regions, tr: float, seed: int
) -> np.ndarray:
    """(n_volumes, n_targets) whole numbers, as a scanner would store them."""
    rng = np.random.default_rng(seed)
    bold = noise.background(space, len(signal), tr, rng) + noise.artefacts(space, motion, rng)
    bold[:, regions.labels >= 0] += signal
    return np.round(BASELINE + NOISE_SD * bold)
