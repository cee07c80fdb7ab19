"""What is known of a word without a language model: its length and frequency."""

from collections.abc import Sequence

import numpy as np

from brainlm.data.errors import InputError
from brainlm.data.words import bare_word

# The Zipf value of a word that wordfreq lacks: its lists end at once in a hundred million words.
RAREST = 1.0


def word_length(words: Sequence[str]) -> np.ndarray:
    """(n_words,) characters, without punctuation at either end."""
    return np.array([len(bare_word(word)) for word in words], dtype=float)


def log_frequency(words: Sequence[str], language: str) -> np.ndarray:
    """(n_words,) Zipf frequency (log10 of occurrences per billion), by wordfreq. NaN for punctuation."""
    from wordfreq import zipf_frequency

    bare = [bare_word(word) for word in words]
    try:
        zipf = {word: zipf_frequency(word, language, minimum=RAREST) for word in set(bare) if word}
    except ImportError as error:
        raise InputError(f"Word frequencies in {language!r} need: pip install 'wordfreq[cjk]'") from error
    return np.array([zipf.get(word, np.nan) for word in bare])


def require_language(language: str) -> None:
    """Refuses a language without word frequencies. wordfreq itself would take the nearest one it has."""
    from wordfreq import available_languages

    known = sorted(available_languages())
    if language not in known:
        raise InputError(f"No word frequencies for language {language!r}. Choose from: {', '.join(known)}.")
    log_frequency(["a"], language)
