"""From a list of words to the text as it would be written."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Thai, Lao, Tibetan, Myanmar, Khmer, Chinese and Japanese, with their punctuation.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u2e80-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uff9f\U00020000-\U000323af]"
)
_CLITIC = re.compile(r"(n['’]t|['’](s|d|m|t|ll|re|ve))\W*", re.IGNORECASE)
_CLOSING = re.compile(r"""[.,;:!?%…)\]}”’»،؟।][.,;:!?…)\]}”’»"']*|["'][.,;:!?…)]+|''""")
_OPENING = re.compile(r"[(\[{“‘„«¿¡$£]+|``")
_PRONOUNS = "i|you|he|she|it|we|they|that|there|here|who|what|where|how"
# Some aligners drop the apostrophe. Single letters are also words, so they need a host that they can follow.
_BARE_CLITIC = re.compile(
    rf"\w+ (ll|ve)|i m|(you|we|they|who|there) re|({_PRONOUNS}) d"
    r"|(he|she|it|that|there|here|who|what|where|let) s"
    r"|(ain|aren|can|couldn|didn|doesn|don|hadn|hasn|haven|isn|mustn|shan|shouldn|wasn|weren|won|wouldn) t",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Written:
    """Words joined into `text`.

    Attributes
    ----------
    ends : (n_words,) the character at which each word ends.
    spaced : (n_words + 1,) whether a space comes before each word, and whether one would follow the last.
    """

    text: str
    ends: np.ndarray
    spaced: np.ndarray


def usual_case(words: Sequence[str]) -> list[str]:
    """Lowers a text that is all in capitals, as aligners write it. A lone "I" or acronym stays."""
    cased = [word for word in words if word.lower() != word.upper()]
    if len(cased) > 1 and all(word.isupper() for word in cased) and any(len(word) > 1 for word in cased):
        return [word.lower() for word in words]
    return list(words)


def separator(previous: str, word: str) -> str:
    """What is written between two words: a space, nothing, or a clitic's lost apostrophe."""
    if _CLITIC.fullmatch(word) or _CLOSING.fullmatch(word) or _OPENING.fullmatch(previous):
        return ""
    if _UNSPACED.match(previous[-1]) or _UNSPACED.match(word[0]):
        return ""
    return "'" if len(word) <= 2 and _BARE_CLITIC.fullmatch(f"{previous} {word}") else " "


def write(words: Sequence[str], leading_space: bool = False) -> Written:
    """Joins words: clitics and bare punctuation attach to their host, and unspaced scripts get no spaces."""
    words = [unicodedata.normalize("NFC", word) for word in words]
    gaps = [" " * leading_space, *map(separator, words, words[1:])]
    in_quotation = False
    for index, word in enumerate(words):
        # A straight quotation mark on its own opens and closes in turn.
        if word == '"' and (in_quotation or index + 1 < len(words)):
            gaps[index + (not in_quotation)] = ""
        in_quotation ^= word.count('"') % 2 == 1
    pieces = [gap + word for gap, word in zip(gaps, words, strict=True)]
    spaced = [gap == " " for gap in gaps] + [not _UNSPACED.match(words[-1][-1])]
    return Written("".join(pieces), np.cumsum([len(piece) for piece in pieces]), np.array(spaced))
