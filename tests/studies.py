"""Small simulated studies in memory, on the tiny models."""

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from brainlm import Run, Transcript
from brainlm.features.resampling import resample, response_weights
from brainlm.preprocessing.settings import PreprocessingSettings
from brainlm.preprocessing.subject import prepare_subject
from tests.tiny_models import CORPUS

VOCABULARY = sorted({word for word in CORPUS.split() if word.isalpha() and word.islower()})
TR = 2.0


def story(seed, n_volumes=120, vocabulary=VOCABULARY, **columns):
    """Random words at an uneven rate. Each of `columns` is a function of the generator and the onsets."""
    rng = np.random.default_rng([7, seed])
    onsets = np.cumsum(
        0.2 + rng.exponential(0.25, 8 * n_volumes) * (1 + 8 * (rng.random(8 * n_volumes) < 0.05))
    )
    onsets = onsets[onsets < n_volumes * TR - 2]
    words = rng.choice(vocabulary, len(onsets)).tolist()
    return Transcript(
        words, onsets, onsets + 0.2, {name: make(rng, onsets) for name, make in columns.items()}
    )


def smooth_noise(rng, n_volumes, n_targets, width=1.0):
    noise = gaussian_filter1d(rng.normal(size=(n_volumes + 40, n_targets)), width, axis=0)[20:-20]
    return noise / noise.std()


def response(transcript, values, n_volumes=120):
    """Per-word values through the canonical HRF, with about unit variance."""
    weights = response_weights(transcript.midpoints, TR * np.arange(n_volumes), TR, None)
    signal = resample(values.reshape(len(values), -1), weights, n_volumes)
    return (signal - signal.mean(axis=0)) / signal.std(axis=0)


def subject(bolds, transcripts, n_test=0, name="s1", names=None, **fields):
    """The last `n_test` runs are test runs."""
    splits = ["train"] * (len(bolds) - n_test) + ["test"] * n_test if n_test else [None] * len(bolds)
    runs = [
        Run.from_array(f"run{k}", bold, TR, names, transcript=transcript, split=split, subject=name, **fields)
        for k, (bold, transcript, split) in enumerate(zip(bolds, transcripts, splits, strict=True))
    ]
    return prepare_subject(runs, PreprocessingSettings())


def topical_story(seed, n_volumes=120):
    """Every 16 s the story turns to another handful of words."""
    told = story(seed, n_volumes)
    rng = np.random.default_rng(seed)
    topics = rng.choice(VOCABULARY, (n_volumes, 5))
    words = [str(rng.choice(topics[int(onset // 16)])) for onset in told.onsets]
    return Transcript(words, told.onsets, told.offsets)


def listening(lm, n_stories=8, n_targets=60, noise=0.7):
    """BOLD that follows layer 1 and the word rate, with its stories."""
    rng = np.random.default_rng(0)
    mixture = rng.normal(size=(32, n_targets))
    stories, bolds = [topical_story(k) for k in range(n_stories)], []
    mean = lm.activations(story(0).words, [1], 24)[1].mean(axis=0)
    for told in stories:
        signal = response(told, (lm.activations(told.words, [1], 24)[1] - mean) @ mixture)
        signal[:, :5] = response(told, np.ones(len(told)))
        bolds.append(signal + noise * smooth_noise(rng, 120, n_targets, 0.6))
    return bolds, stories


def listener(lm, **options):
    return subject(*listening(lm, **options), n_test=1)


def write_runs(folder, bolds, stories, **columns):
    """The files and the runs table of one subject, whose last run is the test run."""
    rows = []
    for k, (bold, told) in enumerate(zip(bolds, stories, strict=True)):
        np.save(folder / f"run{k}.npy", bold)
        words = pd.DataFrame({"word": told.words, "onset": told.onsets, "offset": told.offsets})
        words.to_csv(folder / f"story{k}.tsv", sep="\t", index=False)
        split = "test" if k == len(bolds) - 1 else "train"
        rows.append(
            {"bold": f"run{k}.npy", "transcript": f"story{k}.tsv", "tr": TR, "split": split, **columns}
        )
    pd.DataFrame(rows).to_csv(folder / "runs.tsv", sep="\t", index=False)
    return folder / "runs.tsv"
