"""Words and labels without their spelling's accidents."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(maxsize=2**16)
def bare_word(word: str) -> str:
    """A word in lower case, with plain apostrophes and no punctuation at either end."""
    text = unicodedata.normalize("NFC", word).replace("’", "'").lower()
    kept = [index for index, char in enumerate(text) if unicodedata.category(char)[0] in "LMN"]
    return text[kept[0] : kept[-1] + 1] if kept else ""


def natural_order(label: str) -> tuple[str, str]:
    """The key by which run-2 sorts before run-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), label), label
