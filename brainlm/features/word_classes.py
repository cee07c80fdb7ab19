"""Parts of speech, from the Hanover Tagger or from the tags of any common scheme."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from brainlm.data.errors import InputError
from brainlm.data.words import bare_word

_MODELS = {"en": "morphmodel_en.pgz", "de": "morphmodel_ger.pgz", "nl": "morphmodel_dutch.pgz"}
# By how tags begin in Universal Dependencies, the Penn Treebank, and the tagger's C5, STTS and CGN.
_BROAD = {
    "noun": r"NN(?!P)|NOUN|N\(soort|N$",
    "name": r"NNP|NP0|NE$|PROPN|N\(eigen|SPEC\(deeleigen",
    "auxiliary": r"V[DH]|VA|VM|AUX|MD",
    "verb": r"VV|VB|VERB|WW|V$",
    "adjective": r"AJ|JJ|ADJ",
    "adverb": r"AV0|RB|ADV|BW",
    "pronoun": r"PN|PP|PIS|PDS|PRELS|PWS|VNW|EX0",
    "determiner": r"AT0|DT|DPS|ART|PDAT|PIAT|LID",
    "preposition": r"PRP|PRF|AVP|TO0|APP|VZ",
    "conjunction": r"CJ|AVQ|KO|VG",
    "number": r"CRD|ORD|CARD|TW",
}
_CONTENT = ("noun", "name", "verb", "adjective", "adverb")
# Some schemes tag these as verbs or adverbs.
_ENGLISH_AUXILIARY = re.compile(
    r"be|am|is|are|was|were|been|being|ha(ve|s|d|ving)|do(es|ne|ing)?|did|can|[cw]ould|will|shall|should|may"
    r"|might|must|not|[sdmt]|ll|ve|re"
)
# Adverbs above this Zipf frequency, such as "so", "just" and "very", act as function words.
_COMMON_ADVERB = 5.0
_CLITIC = re.compile(r"(.+?)(n't|'s|'d|'m|'ll|'re|'ve)")


def require_tagger(language: str) -> None:
    if language not in _MODELS:
        raise InputError(
            f"The tagger knows {', '.join(_MODELS)}, not {language!r}. For syntax and semantics, name a "
            "column of word classes with --word-classes. Or use cluster_surprisal."
        )


def lexicon_version(language: str) -> list[str]:
    """All that the tags and word lists depend on, for cache keys."""
    return [language, version("HanTa"), version("wordfreq")]


@cache
def _tagger(language: str) -> Any:
    from HanTa import HanoverTagger

    require_tagger(language)
    # Given a bare name, it would unpickle a file of that name in the working folder before its own.
    return HanoverTagger.HanoverTagger(str(Path(HanoverTagger.__file__).with_name(_MODELS[language])))


def tag_text(words: Sequence[str], language: str) -> list[str]:
    """Each word's tag in its context. A contraction has that of its host."""
    pieces: list[str] = []
    starts = []
    for word in words:
        bare = bare_word(word)
        starts.append(len(pieces))
        contraction = _CLITIC.fullmatch(bare)
        pieces += contraction.groups() if contraction else [bare or word]
        if bare and word[-1] in ".,;:!?":
            pieces.append(word[-1])
    # Over a whole story the tagger's probabilities would underflow.
    tags = [
        tag
        for first in range(0, len(pieces), 100)
        for tag in _tagger(language).tag_sent(
            pieces[max(0, first - 5) : first + 105], taglevel=0, casesensitive=False
        )[min(first, 5) :][:100]
    ]
    return [tags[start] for start in starts]


@lru_cache(maxsize=2**16)
def usual_tag(word: str, language: str) -> str:
    """A word's likeliest tag out of context."""
    tags = _tagger(language).tag_word(word, casesensitive=False)
    return tags[0][0] if tags else ""


def broad_class(word: str, tag: str, language: str) -> str:
    """One of twelve parts of speech, for a word without punctuation."""
    if language == "en" and _ENGLISH_AUXILIARY.fullmatch(word):
        return "auxiliary"
    return next((name for name, start in _BROAD.items() if re.match(start, tag, re.IGNORECASE)), "other")


def is_content(word: str, tag: str, language: str) -> bool:
    """Whether a word is a noun, name, main verb, adjective or uncommon adverb, and not a contraction."""
    from wordfreq import zipf_frequency

    bare = bare_word(word)
    kind = broad_class(bare, tag, language)
    if kind not in _CONTENT or not bare or "'" in bare:
        return False
    return kind != "adverb" or zipf_frequency(bare, language) < _COMMON_ADVERB
