"""Reading times with planted effects. Surprisal is a column, so no language model is needed."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from brainlm import fit_reading_times, sample_folder

SLOPES = (3.0, 2.0, 1.0)
TERMS = ["surprisal", "surprisal_lag1", "surprisal_lag2"]
VOCABULARY = [
    word for word in (sample_folder() / "stories" / "ferry.txt").read_text().split() if word.isalpha()
]


def smooth(rng, shape, rho):
    """Autoregressive along the last axis, with unit variance."""
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=shape))


def word_means(seed=0, n_texts=10, n_words=200, slopes=SLOPES, link=lambda bits: bits, noise=20, rho=0.7):
    """Both surprisal and noise are autocorrelated, and texts differ in the level of each."""
    rng = np.random.default_rng(seed)
    shape = (n_texts, n_words)
    bits = 4 * np.exp(0.75 * smooth(rng, shape, 0.4) + 0.1 * rng.normal(size=(n_texts, 1)))
    words = rng.choice(VOCABULARY, shape)
    times = 350 + 2 * np.char.str_len(words) + lfilter(slopes, [1], link(bits))
    times += noise * (smooth(rng, shape, rho) + 0.4 * rng.normal(size=(n_texts, 1)))
    item, zone = np.indices(shape) + 1
    columns = {"item": item, "zone": zone, "word": words, "bits": bits, "rt": times}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def trials(seed=0, n_participants=20, missing=0.1, slope_sd=1.0, **options):
    """Shuffled. Readers differ in their level and in their slope at every lag."""
    means = word_means(seed, **options)
    rng = np.random.default_rng([seed, 1])
    lags = np.array([means.groupby("item")["bits"].shift(lag).fillna(5) - 5 for lag in range(3)])
    slopes = rng.normal(0, slope_sd, (n_participants, 3))
    times = means["rt"].to_numpy() + slopes @ lags + rng.normal(0, 30, (n_participants, 1))
    times += 40 * smooth(rng, times.shape, 0.5)
    reader, row = np.indices(times.shape).reshape(2, -1)
    table = means.iloc[row].assign(subject=reader + 1, rt=times.ravel())
    return table.sample(frac=1 - missing, random_state=seed, ignore_index=True)


def fit(table, **options):
    return fit_reading_times(table, "rt", **{"surprisal": ["bits"]} | options)


def slopes_of(result, column="estimate"):
    return result.effects.set_index("term").loc[TERMS, column].to_numpy()
