"""Trains a word-level model on the user's own texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.data.settings import Settings
from brainlm.lm.family import Words
from brainlm.lm.ngram import KneserNey
from brainlm.lm.saved import SavedModel
from brainlm.lm.vocabulary import Vocabulary

_FEWEST_WORDS = 20


class TrainingSettings(Settings):
    """How to train. `held_out` is the share of the words, at the end of the texts, kept for testing."""

    kind: Literal["ngram", "lstm", "embeddings"]
    held_out: float = Field(default=0.1, ge=0, le=0.5)
    min_count: int = Field(default=2, ge=1)
    max_words: int = Field(default=20_000, ge=1)
    order: int = Field(default=3, ge=1, le=8)
    discount: float | None = Field(default=None, gt=0, lt=1)
    n_units: int | None = Field(default=None, ge=1, le=4096)
    n_layers: int = Field(default=2, ge=1, le=8)
    epochs: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0)


@dataclass(frozen=True, eq=False)
class Training:
    """A trained model, and how it did on the held-out words. Perplexities are NaN without any.

    Attributes
    ----------
    n_unknown : held-out words outside the vocabulary. They are all scored as one word.
    unigram_perplexity : that of the words' frequencies alone, over the same vocabulary.
    curve : a network's perplexity after each epoch, on training words that it was not fitted to.
    """

    model: SavedModel
    n_vocabulary: int
    n_training_words: int
    n_held_out_words: int
    n_unknown: int
    perplexity: float
    unigram_perplexity: float
    curve: tuple[float, ...] = ()


def train(
    texts: Sequence[Words], settings: TrainingSettings, device: str | None = None, progress: Progress = silent
) -> Training:
    """Trains on all but the held-out words. Models trained on the same texts share their vocabulary."""
    if any(isinstance(words, str) for words in texts):
        raise InputError("Expected texts that are lists of words, got a string. Pass [text.split()].")
    if (n_words := sum(map(len, texts))) < _FEWEST_WORDS:
        raise InputError(f"The texts have {n_words} words, and training needs at least {_FEWEST_WORDS}.")
    known, new = hold_out(texts, settings.held_out)
    vocabulary = Vocabulary.of(known, settings.min_count, settings.max_words)
    if len(vocabulary) < 2:
        raise InputError(f"No word occurs {settings.min_count} times. Give more text, or --min-count 1.")
    fitted, tested = ([vocabulary.numbers(words) for words in part] for part in (known, new))
    unigram = KneserNey.fit(fitted, 1, len(vocabulary))
    curve: list[float] = []
    if settings.kind == "ngram":
        ngram = KneserNey.fit(fitted, settings.order, len(vocabulary), settings.discount)
        description, arrays = {"family": "ngram", "order": settings.order}, ngram.arrays
        perplexity = _perplexity(ngram, tested)
    else:
        from brainlm.lm import descent

        network, curve = descent.fit_network(
            *hold_out(fitted, 0.05), len(vocabulary), settings, device, progress
        )
        shape = {"n_units": network.embedding.embedding_dim, "n_layers": len(network.blocks)}
        description = {"family": "recurrent", **shape}
        arrays = {name: weight.cpu().numpy() for name, weight in network.state_dict().items()}
        perplexity = descent.perplexity(network, tested) if tested else np.nan
    return Training(
        SavedModel({**description, "vocabulary": vocabulary.types[1:]}, arrays),
        len(vocabulary),
        sum(map(len, fitted)),
        sum(map(len, tested)),
        sum(int(np.sum(words == 0)) for words in tested),
        perplexity,
        _perplexity(unigram, tested),
        tuple(curve),
    )


def hold_out(texts: Sequence, share: float) -> tuple[list, list]:
    """The texts up to the last `share` of their words, and from there on. At most one text is cut."""
    n_kept = sum(map(len, texts)) - int(np.ceil(share * sum(map(len, texts))))
    kept, rest = [], []
    for words in texts:
        kept.append(words[:n_kept])
        rest.append(words[n_kept:])
        n_kept = max(0, n_kept - len(words))
    return [words for words in kept if len(words)], [words for words in rest if len(words)]


def _perplexity(model: KneserNey, texts: Sequence[np.ndarray]) -> float:
    if not texts:
        return np.nan
    return float(np.exp(-np.concatenate(list(model.read(texts, model.order, entropy=False))).mean()))
