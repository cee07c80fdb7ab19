"""Pictures of two coloured shapes, their captions, and responses that follow what the captions say."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from brainlm.data.run import Run
from brainlm.data.trials import Trials
from brainlm.features.pooling import text_words
from brainlm.lm.model import LanguageModel
from brainlm.simulation.settings import SimulationSettings

COLOURS = {
    "red": (213, 50, 40),
    "blue": (0, 90, 200),
    "green": (0, 150, 80),
    "yellow": (240, 200, 0),
    "purple": (140, 60, 180),
    "black": (20, 20, 20),
}
# Whether the point (x, y) lies inside, for a shape of radius 1. y grows downwards.
SHAPES = {
    "circle": lambda x, y: x**2 + y**2 < 1,
    "square": lambda x, y: np.maximum(abs(x), abs(y)) < 0.85,
    "triangle": lambda x, y: (y < 0.8) & (abs(x) < 0.56 * (y + 1)),
    "cross": lambda x, y: (np.minimum(abs(x), abs(y)) < 0.3) & (np.maximum(abs(x), abs(y)) < 1),
    "star": lambda x, y: np.hypot(x, y) * (1 + 2.6 * abs((np.arctan2(x, y) * 2.5 / np.pi) % 1 - 0.5)) < 1.1,
    "ring": lambda x, y: abs(np.hypot(x, y) - 0.8) < 0.2,
}
RADII = {"small": 7, "large": 14}
PLACES = {"above": ((32, 16), (32, 48)), "beside": ((16, 32), (48, 32))}
WORDINGS = ("A {} {} a {}.", "There is a {} {} a {}.")
PIXELS = 64
N_TRAINING, N_TEST, N_RUNS, N_TARGETS = 180, 30, 4, 200
# Objects that only test pictures show, each of a colour and a shape that training shows apart.
NOVEL = tuple(zip(COLOURS, SHAPES, strict=True))


@dataclass(frozen=True)
class Scene:
    """Two objects, each a size, a colour and a shape, and where the first lies."""

    objects: tuple[tuple[str, str, str], ...]
    place: str

    @property
    def captions(self) -> list[str]:
        one, other = map(" ".join, self.objects)
        return [wording.format(one, self.place, other) for wording in WORDINGS]

    def draw(self) -> np.ndarray:
        """(PIXELS, PIXELS, 3) bytes."""
        pixels = np.full((PIXELS, PIXELS, 3), 245, dtype=np.uint8)
        y, x = np.mgrid[:PIXELS, :PIXELS] + 0.5
        for (size, colour, shape), (left, top) in zip(self.objects, PLACES[self.place], strict=True):
            pixels[SHAPES[shape]((x - left) / RADII[size], (y - top) / RADII[size])] = COLOURS[colour]
        return pixels


@dataclass(frozen=True, eq=False)
class PictureSimulation:
    """`runs` whose trials name their `scenes` under `images`, and the `truth` as JSON values."""

    runs: list[Run]
    scenes: dict[str, Scene]
    truth: dict[str, Any]


def simulate_pictures(lm: LanguageModel, settings: SimulationSettings) -> PictureSimulation:
    """Each training picture is shown once with each caption, and each test picture `repeats` times.

    A picture's response mixes a middle layer of `lm`, averaged over the words of all its captions. Every
    other test picture holds an object of `NOVEL`.
    """
    rng = np.random.default_rng(settings.seed)
    scenes = _scenes(rng)
    names = [f"images/simulated_{number + 1:03}.png" for number in range(len(scenes))]
    [layer] = lm.check_layers([(lm.n_layers + 1) // 2])
    captions = [text_words(caption, True) for scene in scenes for caption in scene.captions]
    means = np.array([each[f"layer_{layer}"].mean(axis=0) for each in lm.analyse(captions, layers=[layer])])
    features = means.reshape(len(scenes), len(WORDINGS), -1).mean(axis=1)
    features = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-9)
    runs = []
    for number in range(settings.n_subjects):
        signal = features @ rng.normal(size=(features.shape[1], N_TARGETS))
        signal *= np.sqrt(settings.signal) / signal.std(axis=0)
        training = rng.permutation(list(product(range(N_TRAINING), range(len(WORDINGS)))))
        test = rng.permutation([(scene, 0) for scene in range(N_TRAINING, len(scenes))] * settings.repeats)
        parts = {f"train{k + 1}": part for k, part in enumerate(np.array_split(training, N_RUNS))}
        networks = rng.normal(size=(5, N_TARGETS)) / np.sqrt(5)
        for name, shown in (parts | {"test": test}).items():
            own, shared = (
                rng.normal(size=(len(shown), N_TARGETS)),
                rng.normal(size=(len(shown), 5)) @ networks,
            )
            noise = np.sqrt(1 - settings.signal) * (0.8**0.5 * own + 0.2**0.5 * shared)
            trials = Trials(
                [scenes[scene].captions[wording] for scene, wording in shown],
                images=[names[scene] for scene, _ in shown],
            )
            bold = signal[shown[:, 0]] + noise + rng.normal(size=N_TARGETS)
            split = "test" if name == "test" else "train"
            runs.append(Run.from_trials(name, bold, trials, subject=f"sim{number + 1:02}", split=split))
    truth = {
        "simulated": True,
        "model": lm.name,
        "layer": layer,
        "signal": settings.signal,
        "seed": settings.seed,
        "only_in_test": [" ".join(each) for each in NOVEL],
    }
    return PictureSimulation(runs, dict(zip(names, scenes, strict=True)), truth)


def _scenes(rng: np.random.Generator) -> list[Scene]:
    """Different scenes, those for training first. Their two objects differ in colour and in shape."""
    usual = [each for each in product(COLOURS, SHAPES) if each not in NOVEL]
    scenes: dict[Scene, None] = {}
    while len(scenes) < N_TRAINING + N_TEST:
        firsts = NOVEL if len(scenes) >= N_TRAINING and len(scenes) % 2 else usual
        pair = firsts[rng.integers(len(firsts))], usual[rng.integers(len(usual))]
        if not set(pair[0]) & set(pair[1]):
            objects = tuple((str(rng.choice(list(RADII))), *pair[k]) for k in rng.permutation(2))
            scenes[Scene(objects, str(rng.choice(list(PLACES))))] = None
    return list(scenes)
