"""The one interface to every kind of language model."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from brainlm.data.errors import InputError, unknown_choice
from brainlm.data.progress import Progress, silent
from brainlm.io.cache import digest
from brainlm.lm.family import Analysis, Family, Request, Words
from brainlm.lm.sources import FAMILIES, find
from brainlm.lm.windows import ACTIVATION_CONTEXT, LEFT_ONLY_CONTEXT, LONGEST_DEFAULT_CONTEXT
from brainlm.lm.words import usual_case

if TYPE_CHECKING:
    from brainlm.lm.inside import Inside
    from brainlm.lm.left_to_right import LeftToRight
    from brainlm.lm.prefixes import PrefixTree

DEFAULT_MODEL = "openai-community/gpt2"
DTYPES = ("float32", "bfloat16")
# Texts are read in groups of about this many words times layers, which bounds the memory.
_GROUP = 2**16


class LanguageModel:
    """Turns words into activations, surprisal and entropy. The weights load on first use.

    Parameters
    ----------
    model : a Hugging Face name, a transformer's folder, a folder from `brainlm train`, a word2vec or GloVe
        text file, ``onehot``, ``random``, or another model's name after ``untrained:``, ``embeddings:``
        or ``chat:``.
    device : such as "cpu" or "cuda:1"; by default CUDA where there is one.
    dtype : "float32", whatever the checkpoint stores, or the faster and less exact "bfloat16".
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        device: str | None = None,
        dtype: str = "float32",
    ) -> None:
        if dtype not in DTYPES:
            raise unknown_choice("dtype", dtype, DTYPES)
        self.name = os.fspath(model)
        self.device = device
        self.dtype = dtype
        self._source = find(self.name)
        self._kind = FAMILIES[self._source.family]

    def __repr__(self) -> str:
        return f"LanguageModel({self.name!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_family"}

    @cached_property
    def revision(self) -> str:
        """Changes whenever the weights, the tokenizer, the options or the dtype do."""
        return f"{self._source.revision()}:{self.dtype}"

    @property
    def n_layers(self) -> int:
        """The number of blocks. Layer 0 is the embedding layer, and layer k the output of block k."""
        return self._source.n_layers

    @property
    def layers(self) -> tuple[int, ...]:
        """The layers that have activations."""
        return tuple(range(self.n_layers + 1)) if self._kind.has_activations else ()

    @property
    def max_context(self) -> int:
        """The longest window, in tokens."""
        return self._source.max_context

    @property
    def left_to_right(self) -> bool:
        """Whether the model predicts each word from the earlier ones, as the decoder needs."""
        return self._kind.predicts == "next"

    @property
    def bidirectional(self) -> bool:
        """Whether the model can see later words. Its surprisal is then a pseudo-surprisal."""
        return self._kind.predicts == "masked"

    @property
    def has_surprisal(self) -> bool:
        """Whether the model predicts words at all. Word vectors do not."""
        return self._kind.predicts is not None

    @property
    def surprisal_scale(self) -> str | None:
        """Bits per word, or perplexities, compare fairly only between models for which this is equal."""
        vocabulary = sorted(self._source.settings.get("vocabulary", ()))
        if not self.left_to_right:
            return f"pseudo-surprisal of {self.name}" if self.has_surprisal else None
        return f"{len(vocabulary):,} words ({digest(vocabulary)[:6]})" if vocabulary else "any word"

    @cached_property
    def _family(self) -> Family:
        return self._source.load(self.device, self.dtype)

    def analyse(
        self,
        texts: Sequence[Words],
        *,
        layers: Iterable[int] = (),
        surprisal: bool = False,
        context: int | None = None,
        boundary_correction: bool = True,
        leading_space: bool = False,
        pooling: Literal["last", "mean"] = "last",
        whole_text: bool = False,
        lens: int | None = None,
        progress: Progress = silent,
    ) -> Iterator[Analysis]:
        """Reads many texts, each a list of words, and yields their results in order, a few at a time.

        Parameters
        ----------
        context : the window in tokens; by default 96 for activations and the model's longest for surprisal.
            A bidirectional model needs a pass for each word, so its defaults are shorter.
        boundary_correction : count the probability that a word ends towards that word, not the next.
        leading_space : put a space before each text's first word.
        pooling : a word's activation is its last token's, or the mean over its tokens.
        whole_text : let a bidirectional model see later words. Others never do.
        lens : take the surprisal from this layer, through the final norm and the output head.

        Yields
        ------
        ``layer_<k>`` as (n_words, n_units) float32; with `surprisal`, also ``surprisal`` and ``entropy``
        as (n_words,) bits. Those are NaN for the first word if the model has no BOS token.
        """
        if pooling not in ("last", "mean"):
            raise unknown_choice("pooling", pooling, ("last", "mean"))
        if surprisal:
            self.require_surprisal()
        if lens is not None and not (self.left_to_right and self.check_layers([lens])):
            raise InputError(f"The logit lens needs a left-to-right model, and {self.name} is not one.")
        short, long = self._contexts(context, whole_text)
        options = boundary_correction, leading_space, pooling, whole_text, lens
        both = Request(self.check_layers(layers), surprisal, short, *options)
        requests = [both]
        if short != long:
            requests = [replace(both, surprisal=False), replace(both, layers=(), context=long)]
        requests = [request for request in requests if request.layers or request.surprisal]

        def read(group: list[list[str]], progress: Progress) -> list[Analysis]:
            parts = [self._family.analyse(group, request, progress) for request in requests]
            return [{k: v for part in parts for k, v in part[index].items()} for index in range(len(group))]

        return _stream([_checked(words) for words in texts], read, len(both.layers), progress)

    def surprisal(self, words: Words, **options: Any) -> np.ndarray:
        """(n_words,) bits. The options are those of `analyse`."""
        return next(self.analyse([words], surprisal=True, **options))["surprisal"]

    def entropy(self, words: Words, **options: Any) -> np.ndarray:
        """(n_words,) bits: the entropy of the next token, just before each word."""
        return next(self.analyse([words], surprisal=True, **options))["entropy"]

    def activations(
        self, words: Words, layers: Iterable[int] | None = None, context: int | None = None, **options: Any
    ) -> dict[int, np.ndarray]:
        """(n_words, n_units) for each of `layers`, by default all. The last comes before the final norm."""
        chosen = self.check_layers(layers)
        result = next(self.analyse([words], layers=chosen, context=context, **options))
        return {layer: result[f"layer_{layer}"] for layer in chosen}

    def embeddings(self, words: Words) -> np.ndarray:
        """(n_words, n_units) context-free vectors: the mean input embedding of each word's tokens."""
        self.check_layers([0])
        words = _checked(words)
        return self._family.embeddings(words or ["a"])[: len(words)]

    def log_probability(self, sentences: Sequence[str], progress: Progress = silent) -> np.ndarray:
        """(n_sentences,) nats: the plain sum over the tokens after BOS or, without one, after the first."""
        if isinstance(sentences, str):
            raise InputError("Expected a list of sentences, got one string. Pass [sentence].")
        self.require_surprisal()
        written = [" ".join(usual_case(sentence.split(" "))) for sentence in sentences]
        if not written:
            return np.empty(0)
        return self._family.log_probability(written, self._contexts(None, True)[1], progress)

    def likely_words(self, before: Words, after: Words = (), n: int = 10) -> list[tuple[str, float]]:
        """The `n` likeliest tokens between `before` and `after`, with their probabilities."""
        self.require_surprisal()
        if len(after) and not self.bidirectional:
            raise InputError(f"{self.name} predicts only the next word. Use a masked model to fill a gap.")
        words = usual_case([*_checked(before), *_checked(after)])
        context = self._contexts(None, True)[1]
        return self._family.likely_words(words[: len(before)], words[len(before) :], n, context)

    def unknown(self, words: Words) -> np.ndarray:
        """(n_words,) whether each word is outside the vocabulary. Byte-level tokenizers know every word."""
        words = _checked(words)
        return self._family.unknown(words or ["a"])[: len(words)]

    def class_surprisal(
        self, texts: Sequence[Words], classes: np.ndarray, context: int | None = None
    ) -> list[np.ndarray]:
        """(n_words,) bits for each text, of each word's class. `classes` numbers those of all tokens."""
        inside, context = self.inside(), self._contexts(context, False)[1]
        results = _stream(
            list(map(_checked, texts)), lambda group, _: inside.class_surprisal(group, classes, context)
        )
        return [result["class_surprisal"] for result in results]

    def heads(
        self, texts: Sequence[Words], layers: Sequence[int] = (), context: int | None = None
    ) -> Iterator[Analysis]:
        """For each text, what the attention heads do at each word: see `Inside.heads`. Layers start at 1."""
        if 0 in self.check_layers(layers):
            raise InputError(f"Layer 0 has no attention heads. Choose from 1 to {self.n_layers}.")
        inside, context = self.inside(), self._contexts(context, False)[0]
        checked = list(map(_checked, texts))
        return _stream(checked, lambda group, _: inside.heads(group, layers, context), len(layers))

    def attention(self, words: Words) -> np.ndarray:
        """(n_layers, n_heads, n_words, 1 + n_words): each word's attention to BOS, then to each word."""
        return self.inside().attention(_checked(words))

    def inside(self) -> "Inside":
        """The reader of token classes and attention heads."""
        from brainlm.lm.inside import Inside

        self.require_network()
        return Inside(cast("LeftToRight", self._family))

    def require_network(self) -> None:
        """Refuses a model that has no lens, token classes or heads to look at, without loading it."""
        if not (self.left_to_right and self.layers):
            raise InputError(
                f"The lens, the levels of surprisal and the attention features need a left-to-right network, "
                f"and {self.name} is not one. Choose a model such as {DEFAULT_MODEL}."
            )

    def prefix_tree(self, layer: int | None, context: int | None = None) -> "PrefixTree":
        """A reader for beam search, which gives `layer` in the same windows as `activations` does.

        Without a layer it gives the last, or no units at all for a model without activations.
        """
        self.require_left_to_right()
        chosen = self.n_layers if layer is None else self.check_layers([layer])[0]
        context = self._contexts(context, False)[0]
        return self._family.prefix_tree(chosen, context)

    def require_left_to_right(self) -> None:
        """Refuses a model that cannot decode, without loading it."""
        if not self.left_to_right:
            raise InputError(
                f"{self.name} does not predict each word from the words before it, so it cannot decode text. "
                f"Choose a left-to-right model, such as {DEFAULT_MODEL}."
            )

    def require_surprisal(self) -> None:
        """Refuses a model that predicts no words, without loading it."""
        if not self.has_surprisal:
            raise InputError(f"{self.name} gives word vectors but no probabilities. Use its activations.")

    def _contexts(self, context: int | None, whole_text: bool) -> tuple[int, int]:
        """The windows for activations and for surprisal."""
        if context is None:
            defaults = ACTIVATION_CONTEXT, LONGEST_DEFAULT_CONTEXT
            if self.bidirectional:
                defaults = defaults[::-1] if whole_text else (LEFT_ONLY_CONTEXT, LEFT_ONLY_CONTEXT)
            return min(defaults[0], self.max_context), min(defaults[1], self.max_context)
        if not 2 <= context <= self.max_context:
            raise InputError(
                f"{self.name} cannot read a context of {context} tokens. Give 2 to {self.max_context}."
            )
        return context, context

    def check_context(self, context: int | None) -> None:
        """Refuses a window that the model cannot read, without loading it."""
        self._contexts(context, False)

    def check_layers(self, layers: Iterable[int] | None) -> tuple[int, ...]:
        """Those layers, by default all. Refuses one that the model lacks, without loading it."""
        chosen = self.layers if layers is None else tuple(dict.fromkeys(layers))
        if not self.layers and (chosen or layers is None):
            raise InputError(f"{self.name} has no activations. Use its surprisal.")
        for layer in chosen:
            if layer not in self.layers:
                raise InputError(f"{self.name} has no layer {layer}. Its layers are 0 to {self.n_layers}.")
        return tuple(map(int, chosen))


def _checked(words: Words) -> list[str]:
    if isinstance(words, str):
        raise InputError(f"Expected a list of words, got the string {words[:40]!r}. Pass text.split().")
    for index, word in enumerate(words):
        if not isinstance(word, str) or not word.strip():
            raise InputError(
                f"Word {index + 1} of a text is {word!r}. Every word must be text, and not empty."
            )
    return usual_case([word.strip() for word in words])


def _stream(
    texts: list[list[str]],
    read: Callable[[list[list[str]], Progress], list[Analysis]],
    n_layers: int = 0,
    progress: Progress = silent,
) -> Iterator[Analysis]:
    """The result of each text, from reading a group of them at a time."""
    groups: list[list[list[str]]] = []
    filled = 0
    for words in texts:
        if not groups or (filled + len(words)) * max(4, n_layers) > _GROUP:
            groups.append([])
            filled = 0
        groups[-1].append(words)
        filled += len(words)
    outer, inner = (progress, silent) if len(groups) > 1 else (silent, progress)
    for group in outer(groups, "Reading"):
        # An empty text is read as one word and cut to none, which gives arrays of the right width.
        for words, result in zip(group, read([words or ["a"] for words in group], inner), strict=True):
            yield {name: values[: len(words)] for name, values in result.items()}
