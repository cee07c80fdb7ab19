"""Small simulated studies with one response per sentence, on the tiny models."""

import numpy as np
import pandas as pd

from brainlm import Run, Trials, prepare_subject
from tests.studies import VOCABULARY


def sentences(n, seed=0, words=VOCABULARY):
    """Different sentences of four to eight random words."""
    rng, texts = np.random.default_rng([3, seed]), {}
    while len(texts) < n:
        texts[" ".join(rng.choice(words, rng.integers(4, 9)))] = None
    return list(texts)


def responses(lm, texts, n_targets=20, noise=0.5, pooling="mean", seed=0):
    """Responses that follow layer 1."""
    rng = np.random.default_rng(seed)
    by_word = [each["layer_1"] for each in lm.analyse([text.split() for text in texts], layers=[1])]
    features = np.array([each.mean(axis=0) if pooling == "mean" else each[-1] for each in by_word])
    signal = (features - features.mean(axis=0)) @ rng.normal(size=(features.shape[1], n_targets))
    return signal / signal.std(axis=0) + noise * rng.normal(size=signal.shape)


def viewer(bold, trials, n_runs=1, name="s1", confounds=None):
    """A subject whose trials are cut into equal runs."""
    trials = trials if isinstance(trials, Trials) else Trials(trials)
    runs = [
        Run.from_trials(
            f"run{k}",
            bold[rows],
            trials.take(rows),
            subject=name,
            confounds=None if confounds is None else confounds[rows],
        )
        for k, rows in enumerate(np.array_split(np.arange(len(bold)), n_runs))
    ]
    return prepare_subject(runs)


def write_trials(folder, bold, texts, n_test=0, **columns):
    """A runs table with a training run and, with `n_test`, a test run."""
    table, rows = pd.DataFrame({"text": texts, **columns}), []
    cut = len(texts) - n_test
    for name, part in {"train": slice(cut), "test": slice(cut, None)}.items():
        if len(table[part]):
            np.save(folder / f"{name}.npy", bold[part])
            table[part].to_csv(folder / f"{name}.tsv", sep="\t", index=False)
            rows.append({"bold": f"{name}.npy", "trials": f"{name}.tsv", "split": name if n_test else ""})
    pd.DataFrame(rows).to_csv(folder / "runs.tsv", sep="\t", index=False)
    return folder / "runs.tsv"
