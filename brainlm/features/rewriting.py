"""Activations of rewritten texts: with other content words, or in another order."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

import numpy as np

from brainlm.data.errors import InputError
from brainlm.data.words import bare_word
from brainlm.features.source import Source
from brainlm.features.store import Text
from brainlm.features.word_classes import is_content, lexicon_version, tag_text, usual_tag
from brainlm.io.cache import digest
from brainlm.lm.words import usual_case

N_SWAPS = 10
SHUFFLED_WORDS = 10
_LEXICON_SIZE = 8000
_CORE = re.compile(r"\w(.*\w)?")


def syntax(source: Source, texts: Sequence[Text], layer: int) -> list[np.ndarray]:
    """Each word's mean activation over copies of its text in which every content word is swapped."""

    def compute(missing: list[int]) -> Iterator[dict[str, np.ndarray]]:
        copies = [copy for index in missing for copy in swapped_copies(source, texts[index])]
        read = _read(source, copies, layer)
        for _ in missing:
            mean: dict[str, np.ndarray] = {}
            for copy in islice(read, N_SWAPS):
                mean = {name: mean.get(name, 0) + values / N_SWAPS for name, values in copy.items()}
            yield mean

    options = {"context": source.context, "seed": source.seed, "lexicon": lexicon_version(source.language)}
    keys = [{**options, "swaps": N_SWAPS, "classes": source.classes.get(tuple(text))} for text in texts]
    return source.store.derived_together(texts, f"layer_{layer}", compute, keys)


def semantics(source: Source, texts: Sequence[Text], layer: int) -> list[np.ndarray]:
    """What `syntax` leaves of the activations."""
    pairs = zip(source.activations(texts, layer), syntax(source, texts, layer), strict=True)
    return [whole - part for whole, part in pairs]


def shuffled(
    source: Source, texts: Sequence[Text], layer: int, n_words: int = SHUFFLED_WORDS
) -> list[np.ndarray]:
    """Each word's activation when every stretch of `n_words` is read in a random order.

    A word keeps its own row, but may have been read after later words of its stretch.
    """

    def compute(missing: list[int]) -> Iterator[dict[str, np.ndarray]]:
        chosen = [texts[index] for index in missing]
        orders = [
            np.lexsort((_generator(source, text).random(len(text)), np.arange(len(text)) // n_words))
            for text in chosen
        ]
        copies = [[text[k] for k in order] for text, order in zip(chosen, orders, strict=True)]
        for order, copy in zip(orders, _read(source, copies, layer), strict=True):
            yield {name: values[np.argsort(order)] for name, values in copy.items()}

    key = {"context": source.context, "seed": source.seed, "shuffled": n_words}
    return source.store.derived_together(texts, f"layer_{layer}", compute, [key] * len(texts))


def swapped_copies(source: Source, text: Text) -> list[list[str]]:
    """Copies in which each content word is another of its class, with the same capital and punctuation.

    With the tagger, the others are common words of the language. With the user's classes, whose scheme
    only the text itself shows, they are its own words.
    """
    rng, words, language = _generator(source, text), usual_case(text), source.language
    given = source.classes.get(tuple(text))
    tags = given or tag_text(words, language)
    content = [k for k, word in enumerate(words) if is_content(word, tags[k], language)]
    if given and not content:
        raise InputError(
            f"Column {source.class_column!r} marks no content word in the text that begins "
            f"{' '.join(words[:6])!r}. Use tags such as NOUN, VERB and ADJ, or NN, VBD and JJ."
        )
    pools = _pools([(bare_word(words[k]), tags[k]) for k in content]) if given else _lexicon(language)
    copies = [list(words) for _ in range(N_SWAPS)]
    for k in content:
        bare = bare_word(words[k])
        after_article = k > 0 and language == "en" and words[k - 1].lower() in ("a", "an")
        pool = pools.get(tags[k], np.array([], dtype=str))
        fits = pool != bare
        if after_article:
            fits &= np.isin(pool.astype("U1"), list("aeiou")) == (words[k - 1].lower() == "an")
        core = _CORE.search(words[k])
        if core and fits.any():
            for copy, other in zip(copies, pool[rng.choice(np.flatnonzero(fits), N_SWAPS)], strict=True):
                cased = other.capitalize() if core[0][0].isupper() else other
                copy[k] = words[k][: core.start()] + cased + words[k][core.end() :]
    return copies


@cache
def _lexicon(language: str) -> dict[str, np.ndarray]:
    from wordfreq import top_n_list

    common = [word for word in top_n_list(language, _LEXICON_SIZE) if word.isalpha() and len(word) > 2]
    tagged = [(word, usual_tag(word, language)) for word in common]
    # English verbs are alike in the infinitive and present, and mostly in the past and its participle.
    twins = {"VVI": "VVB", "VVB": "VVI", "VVN": "VVD", "VVD": "VVN"}
    tagged += [(word, twins[tag]) for word, tag in tagged if tag in ("VVI", "VVB")]
    tagged += [(word, twins[tag]) for word, tag in tagged if tag in ("VVN", "VVD") and word.endswith("ed")]
    return _pools([pair for pair in tagged if is_content(*pair, language)])


def _pools(tagged: Sequence[tuple[str, str]]) -> dict[str, np.ndarray]:
    pools = defaultdict(set)
    for word, tag in tagged:
        pools[tag].add(word)
    return {tag: np.array(sorted(words)) for tag, words in pools.items()}


def _generator(source: Source, text: Text) -> np.random.Generator:
    """Its own for each text, so that a text's features do not depend on which others are read."""
    return np.random.default_rng(int(digest(source.seed, list(text)), 16))


def _read(source: Source, texts: Sequence[Text], layer: int) -> Iterator[dict[str, np.ndarray]]:
    store = source.store
    layers = sorted({layer, *source.layers})
    return store.lm.analyse(texts, layers=layers, context=source.context, progress=store.progress)
