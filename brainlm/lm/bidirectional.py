"""Reading with a network that sees the whole of its input, and so needs a window for each word."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np
import torch

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress
from brainlm.lm import batches
from brainlm.lm.family import BITS, Analysis, Request, Words
from brainlm.lm.predictions import likeliest, summarise
from brainlm.lm.tokens import Tokens
from brainlm.lm.transformer import Transformer
from brainlm.ridge.products import within_memory


@dataclass(frozen=True)
class Probe:
    """One input, and the positions in it (in `decoder`, if there is one) of the tokens that it answers for.

    Attributes
    ----------
    read : where their activations are.
    guessed : where they are predicted.
    """

    ids: list[int]
    read: range = range(0)
    guessed: range = range(0)
    decoder: list[int] = field(default_factory=list)


class Bidirectional(Transformer):
    """Layers up to `n_encoder_layers` come from the text itself, and the rest from guessing a hidden word."""

    n_encoder_layers: int

    @abstractmethod
    def guesses(self, left: list[int], word: list[int], right: list[int] | None) -> list[Probe]:
        """The inputs that predict the tokens of `word` in order. `right` is None if it may not be seen."""

    def framed(self, ids: list[int]) -> list[int]:
        before, after = self.tokenizer.frame
        return before + ids + after

    def analyse(self, texts: Sequence[Words], request: Request, progress: Progress) -> list[Analysis]:
        tokenised = self.tokenizer.texts(texts, request.leading_space)
        results = []
        for tokens, values in zip(tokenised, self._read(tokenised, request, progress), strict=True):
            result = {
                f"layer_{k}": tokens.pool(values[f"layer_{k}"], request.pooling) for k in request.layers
            }
            if request.surprisal:
                result["surprisal"] = -BITS * tokens.sum_by_word(values["predictions"][:, 0])
                result["entropy"] = BITS * values["predictions"][tokens.edges[:-1], 1]
            results.append(result)
        return results

    def log_probability(self, sentences: Sequence[str], context: int, progress: Progress) -> np.ndarray:
        request = Request((), True, context, whole_text=True)
        texts = self._read(self.tokenizer.sentences(sentences), request, progress)
        return np.array([values["predictions"][:, 0].sum() if values else 0.0 for values in texts])

    def likely_words(self, before: Words, after: Words, n: int, context: int) -> list[tuple[str, float]]:
        tokens = self.tokenizer.texts([[*before, "a", *after]])[0]
        first, stop = tokens.edges[len(before) : len(before) + 2]
        ids, half = tokens.ids.tolist(), self._capacity(context) // 2
        probe = self.guesses(ids[:first][-half:], [0], ids[stop:][: half - 1] if after else None)[0]
        last = self.source.n_layers
        hidden = self.network.layers([last], **self._layout([probe]).inputs)[last]
        best = likeliest(self.network.logits(hidden[list(probe.guessed)])[0], n)
        return [(self.tokenizer.spell(token, bool(before)), probability) for token, probability in best]

    def _capacity(self, context: int) -> int:
        """Text tokens in a window. The model's limit must also leave room for the marks of a gap."""
        capacity = min(context, self.source.max_context - 4) - len(self.framed([]))
        if capacity < 2:
            raise InputError(f"A context of {context} tokens is too short for this model. Give at least 8.")
        return capacity

    def _read(self, texts: Sequence[Tokens], request: Request, progress: Progress) -> list[Analysis]:
        """For each text, ``layer_<k>`` (n_tokens, n_units) and ``predictions`` (n_tokens, 2) in nats."""
        encoder = [layer for layer in request.layers if layer <= self.n_encoder_layers]
        decoder = [layer for layer in request.layers if layer > self.n_encoder_layers]
        values: list[Analysis] = [{} for _ in texts]
        for make, layers, predict in (
            (self._readings, encoder, False),
            (self._guessings, decoder, request.surprisal),
        ):
            if not layers and not predict:
                continue
            jobs = [(index, *job) for index, tokens in enumerate(texts) for job in make(tokens, request)]
            lengths = {number: len(probe.ids) for number, (_, _, probe) in enumerate(jobs)}
            work = partial(self._pass, texts, layers, predict)
            # Padding reaches past the mask in models that mix tokens by convolution or Fourier transform.
            groups = batches.by_length(lengths, batches.batch_tokens(self.network.device), pad=False)
            for batch in progress(groups, "Reading"):
                for done in within_memory(work, [jobs[number] for number in batch]):
                    for index, first, name, rows in done:
                        if name not in values[index]:
                            values[index][name] = np.empty((len(texts[index].ids), rows.shape[1]), rows.dtype)
                        values[index][name][first : first + len(rows)] = rows
        return values

    def _readings(self, tokens: Tokens, request: Request) -> Iterator[tuple[int, Probe]]:
        ids, capacity = tokens.ids.tolist(), self._capacity(request.context)
        edges = tokens.edges.tolist()
        if request.whole_text:
            edges = [*range(0, len(ids), capacity if len(ids) <= capacity else capacity // 2), len(ids)]
        for start, first, last, stop in _windows(edges, capacity, request.whole_text):
            offset = len(self.tokenizer.frame[0]) - start
            yield first, Probe(self.framed(ids[start:stop]), read=range(first + offset, last + offset))

    def _guessings(self, tokens: Tokens, request: Request) -> Iterator[tuple[int, Probe]]:
        ids, capacity = tokens.ids.tolist(), self._capacity(request.context)
        for start, first, last, stop in _windows(tokens.edges.tolist(), capacity, request.whole_text):
            right = ids[last:stop] if request.whole_text else None
            for probe in self.guesses(ids[start:first], ids[first:last], right):
                yield first, probe
                first += len(probe.guessed)

    def _layout(self, probes: Sequence[Probe]) -> batches.Layout:
        layout = batches.padded([probe.ids for probe in probes], self.network.device)
        if not probes[0].decoder:
            return layout
        decoder = batches.padded([probe.decoder for probe in probes], self.network.device)
        return batches.Layout(
            layout.inputs | {"decoder_input_ids": decoder.inputs["input_ids"]}, decoder.rows
        )

    def _pass(
        self,
        texts: Sequence[Tokens],
        layers: Collection[int],
        predict: bool,
        jobs: Sequence[tuple[int, int, Probe]],
    ) -> list[tuple[int, int, str, np.ndarray]]:
        """One forward pass: rows of values, each with its text, its first token and its name."""
        network, last = self.network, self.source.n_layers
        layout = self._layout([probe for _, _, probe in jobs])
        hidden = network.layers({*layers, *[last] * predict}, **layout.inputs)
        placed = [(*job, rows) for job, rows in zip(jobs, layout.rows, strict=True)]
        results = []
        for layer in layers:
            array = hidden[layer].float().cpu().numpy()
            results += [
                (text, first, f"layer_{layer}", array[rows[p.read]]) for text, first, p, rows in placed
            ]
        if predict:
            targets = [texts[text].ids[first : first + len(probe.guessed)] for text, first, probe in jobs]
            summary = summarise(
                network.logits,
                hidden[last],
                np.concatenate([rows[probe.guessed] for _, _, probe, rows in placed]),
                np.concatenate(targets),
                network.n_vocabulary,
                torch.empty(network.n_vocabulary, 0, device=network.device),
            )
            parts = np.split(summary, np.cumsum([len(each) for each in targets[:-1]], dtype=int))
            results += [
                (text, first, "predictions", part) for (text, first, _), part in zip(jobs, parts, strict=True)
            ]
        return results


def _windows(edges: list[int], capacity: int, whole_text: bool) -> Iterator[tuple[int, int, int, int]]:
    """(start, first, last, stop): tokens start:stop are seen when first:last, one span of `edges`, is read.

    The window ends with the span or, for the whole text, is centred on it. A span that is too long is cut.
    """
    for begin, end in pairwise(edges):
        for first in range(begin, end, capacity):
            last = min(first + capacity, end)
            stop = min(edges[-1], max(capacity, (first + last + capacity) // 2)) if whole_text else last
            yield max(0, stop - capacity), first, last, stop
