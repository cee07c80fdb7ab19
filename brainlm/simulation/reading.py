"""Self-paced reading in which the cost of a bit of surprisal is known."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from brainlm.features.lexical import log_frequency, word_length

if TYPE_CHECKING:
    from brainlm.lm.model import LanguageModel

MEAN_MS, MS_PER_LETTER, MS_PER_ZIPF = 340.0, 2.5, -3.0
MS_PER_BIT = {"surprisal": 2.5, "surprisal_lag1": 1.5, "surprisal_lag2": 0.5}
SD_MS = {"participant": 40.0, "participant_slope": 0.6, "word": 12.0, "trial": 50.0}
# Shares of trials that are not recorded, and in which the reader looks away.
MISSING, LAPSES = 0.03, 0.003
READERS_PER_TEXT, TEXTS_PER_READER = 6, 2
_CARRY_OVER = 0.4


def simulate_reading(
    texts: Mapping[str, Sequence[str]], lm: "LanguageModel", seed: int = 0, *, effect: bool = True
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Trials (participant, story, position, word, rt in ms), and what was planted, as JSON values.

    Time is linear in `lm`'s surprisal or, without `effect`, unrelated to it on average. Each reader reads two
    texts, and the noise of words and of trials carries over from one word to the next.
    """
    rng = np.random.default_rng([seed, 0, 1])
    scored = lm.analyse(list(texts.values()), surprisal=True)
    bits = {
        name: np.nan_to_num(each["surprisal"]).astype(float) for name, each in zip(texts, scored, strict=True)
    }
    costs = {name: _cost(words, bits[name] * effect, rng) for name, words in texts.items()}
    mean_cost, mean_bits = (np.concatenate(list(each.values())).mean() for each in (costs, bits))

    names, parts, readers = list(texts), [], {}
    for reader in range(len(names) * READERS_PER_TEXT // TEXTS_PER_READER):
        level, slope = rng.normal([MEAN_MS, 0], [SD_MS["participant"], SD_MS["participant_slope"]])
        label = f"sim{reader + 1:02d}"
        readers[label] = {"mean_ms": round(level, 1), "extra_ms_per_bit": round(slope, 2)}
        for name in (names[(reader + turn) % len(names)] for turn in range(TEXTS_PER_READER)):
            n_words = len(texts[name])
            # Gamma noise gives the long right tail of real times.
            noise = SD_MS["trial"] * _carried((rng.gamma(3, size=n_words) - 3) / np.sqrt(3))
            times = level + costs[name] - mean_cost + slope * (bits[name] - mean_bits) + noise
            times += (rng.random(n_words) < LAPSES) * rng.uniform(3000, 8000, n_words)
            trials = {
                "participant": label,
                "story": name,
                "position": np.arange(n_words) + 1,
            }
            trials |= {"word": texts[name], "rt": times.round().astype(int)}
            # The first reader of each text misses nothing, so that the table holds every word.
            recorded = (rng.random(n_words) >= MISSING) | (
                name == names[reader % len(names)] and reader < len(names)
            )
            parts.append(pd.DataFrame(trials)[recorded])
    truth = {
        "linking_function": "linear" if effect else None,
        "ms_per_bit": {term: slope * effect for term, slope in MS_PER_BIT.items()},
        "ms_per_letter": MS_PER_LETTER,
        "ms_per_zipf": MS_PER_ZIPF,
        "mean_ms": MEAN_MS,
        "sd_ms": SD_MS,
        "share_missing": MISSING,
        "share_lapses": LAPSES,
        "participants": readers,
    }
    return pd.concat(parts, ignore_index=True), truth


def _cost(words: Sequence[str], bits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(n_words,) ms that all readers share."""
    cost = np.convolve(bits, list(MS_PER_BIT.values()))[: len(words)]
    cost += MS_PER_LETTER * word_length(words) + MS_PER_ZIPF * np.nan_to_num(log_frequency(words, "en"))
    return cost + SD_MS["word"] * _carried(rng.normal(size=len(words)))


def _carried(noise: np.ndarray) -> np.ndarray:
    """First-order autoregressive noise with the variance of the white `noise`."""
    return np.convolve(noise, _CARRY_OVER ** np.arange(20))[: len(noise)] * np.sqrt(1 - _CARRY_OVER**2)
