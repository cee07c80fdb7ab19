"""Written text as an aligner would give it back from a recording of someone telling it."""

import re

import numpy as np

from brainlm.data.errors import InputError
from brainlm.data.transcript import Transcript

MIN_WORDS = 50
# A word, and whatever follows it up to the next one. Inner apostrophes and the like belong to the word.
_WORD = re.compile(r"(\w+(?:['’.,:-]\w+)*)(\W*)")


def time_like_speech(text: str, rng: np.random.Generator, source: str = "text") -> Transcript:
    """Lower-case words without punctuation, at about 150 a minute, starting at zero.

    Long words last longer, the tempo wanders, and the speaker pauses at punctuation and hesitates at random.
    """
    found = _WORD.findall(text.lower())
    if len(found) < MIN_WORDS:
        raise InputError(
            f"{source}: {len(found)} words are too few for a run. Give at least {MIN_WORDS}, "
            "with spaces between them."
        )
    words, gaps = zip(*found, strict=True)
    n_words = len(words)
    knots = np.arange(0, n_words + 20, 20)
    tempo = np.interp(np.arange(n_words), knots, rng.lognormal(0, 0.15, len(knots)))
    letters = np.minimum([len(word) for word in words], 15)
    durations = (0.1 + 0.045 * letters) * tempo * rng.lognormal(0, 0.2, n_words)
    hesitations = 0.4 * (rng.random(n_words) < 0.03)
    pauses = (np.array([_pause(gap) for gap in gaps]) + hesitations) * rng.lognormal(0, 0.45, n_words)
    onsets = np.concatenate([[0.0], np.cumsum(durations + pauses)[:-1]])
    return Transcript(words, onsets.round(3), (onsets + durations).round(3), source=source)


def _pause(gap: str) -> float:
    """Typical seconds of silence for what is written between two words."""
    if re.search(r"\n\s*\n", gap):
        return 1.6
    if re.search(r"[.!?]", gap):
        return 0.6
    return 0.2 if re.search(r"[,;:—]", gap) else 0.0
