"""Reading with any network that predicts each token from those before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress
from brainlm.lm import batches
from brainlm.lm.family import BITS, Analysis, Family, Request, Words
from brainlm.lm.network import Layered
from brainlm.lm.predictions import likeliest, summarise
from brainlm.lm.sources import Source
from brainlm.lm.tokens import Speller, Tokens
from brainlm.lm.windows import Windows
from brainlm.ridge.products import within_memory

# The columns of a prediction, in nats.
TOKEN, ENTROPY, BOUNDARY, OPENING = range(4)


@dataclass(frozen=True)
class Piece:
    """One window: the model's input `ids`, whose position `offset` + t holds token t of the text.

    It answers for the tokens first:stop, and for the predictions made just before the tokens `predicted`.
    """

    text: int
    ids: list[int]
    offset: int
    first: int
    stop: int
    predicted: np.ndarray
    targets: np.ndarray


class LeftToRight(Family):
    """Reads texts in overlapping windows, each of which begins with `prefix`: BOS, if the model has one."""

    source: Source
    network: Layered
    tokenizer: Speller
    prefix: list[int]

    @property
    def tree_reach(self) -> int:
        """The longest sequence that may share a row of a batch with others."""
        return 0

    def windows(self, context: int) -> Windows:
        """The windows for a context of that many tokens."""
        room = self.source.max_context - max(0, len(self.prefix) - 1)
        return Windows.of(min(context, room), has_bos=bool(self.prefix))

    def analyse(self, texts: Sequence[Words], request: Request, progress: Progress) -> list[Analysis]:
        tokenised = self.tokenizer.texts(texts, request.leading_space)
        ids = [tokens.ids.tolist() for tokens in tokenised]
        layers, predictions = self.read(ids, request, progress)
        results = []
        for index, tokens in enumerate(tokenised):
            result = {
                f"layer_{layer}": tokens.pool(layers[index].pop(layer), request.pooling)
                for layer in request.layers
            }
            if request.surprisal:
                result["surprisal"] = self._surprisal(tokens, predictions[index], request.boundary_correction)
                result["entropy"] = BITS * predictions[index][tokens.edges[:-1], ENTROPY]
            results.append(result)
        return results

    def log_probability(self, sentences: Sequence[str], context: int, progress: Progress) -> np.ndarray:
        request = Request((), True, context)
        _, predictions = self.read(self.tokenizer.strings(sentences), request, progress, tokens_only=True)
        return np.array([each[not self.prefix : -1, TOKEN].sum() for each in predictions])

    def likely_words(self, before: Words, after: Words, n: int, context: int) -> list[tuple[str, float]]:
        ids = self.tokenizer.texts([before])[0].ids.tolist() if before else []
        window = self.prefix + ids[-self.windows(context).capacity :]
        if not window:
            raise InputError(
                f"{self.source.location} has no BOS token, so it needs at least one word of context."
            )
        last = self.source.n_layers
        hidden = self.network.layers([last], **batches.padded([window], self.network.device).inputs)[last]
        tokens = likeliest(self.network.logits(hidden[-1:])[0], n)
        return [(self.tokenizer.spell(token, bool(before)), probability) for token, probability in tokens]

    def _surprisal(self, tokens: Tokens, predictions: np.ndarray, corrected: bool) -> np.ndarray:
        log_probability = tokens.sum_by_word(predictions[:-1, TOKEN])
        if corrected and self.tokenizer.space_initial:
            # Between words that are written together there is no boundary to account for.
            boundary = np.where(tokens.spaced, predictions[tokens.edges, BOUNDARY], 0.0)
            opens_with_space = tokens.ids[0] in self.tokenizer.space_initial
            boundary[0] = predictions[0, BOUNDARY if opens_with_space else OPENING]
            log_probability += np.diff(boundary)
        return -BITS * log_probability

    @cached_property
    def boundary_classes(self) -> torch.Tensor:
        """(n_vocabulary, 2): the tokens that may follow a word's end, and those that may open a text."""
        classes = torch.zeros(self.network.n_vocabulary, 2)
        classes[sorted(self.tokenizer.space_initial), 0] = 1
        classes[:, 1] = 1 - classes[:, 0]
        if (end := self.tokenizer.end) is not None:
            classes[end, 0] = 1
        return classes.to(self.network.device)

    def read(
        self, texts: Sequence[list[int]], request: Request, progress: Progress, tokens_only: bool = False
    ) -> tuple[list[dict[int, np.ndarray]], list[np.ndarray]]:
        """For each text, its layers (n_tokens, n_units) and its predictions (n_tokens + 1, n_columns).

        Prediction t is made just before token t, and is NaN where nothing comes before it.
        With `tokens_only` it has just the token's log-probability, and the last one is not made.
        """
        pieces = self._pieces(texts, self.windows(request.context), tokens_only)
        layers: list[dict[int, np.ndarray]] = [{} for _ in texts]
        predictions = [np.full((len(ids) + 1, 1 if tokens_only else 4), np.nan) for ids in texts]
        for batch in progress(self._batches(pieces), "Reading"):
            for done in within_memory(partial(self._pass, request, tokens_only), batch):
                for piece, hidden, predicted in done:
                    if request.surprisal:
                        predictions[piece.text][piece.predicted] = predicted
                    for layer, values in hidden.items():
                        if layer not in layers[piece.text]:
                            shape = len(texts[piece.text]), values.shape[1]
                            layers[piece.text][layer] = np.empty(shape, dtype=np.float32)
                        layers[piece.text][layer][piece.first : piece.stop] = values
        return layers, predictions

    def padded_batches(
        self, texts: Sequence[Tokens], context: int
    ) -> Iterator[tuple[list[Piece], batches.Layout]]:
        """The windows of `read`, in batches in which each has a row to itself."""
        pieces = self._pieces([tokens.ids.tolist() for tokens in texts], self.windows(context), False)
        lengths = {index: len(piece.ids) for index, piece in enumerate(pieces)}
        for group in batches.by_length(lengths, batches.batch_tokens(self.network.device)):
            batch = [pieces[index] for index in group]
            yield batch, batches.padded([piece.ids for piece in batch], self.network.device)

    def _pieces(self, texts: Sequence[list[int]], windows: Windows, tokens_only: bool) -> list[Piece]:
        pieces = []
        for index, ids in enumerate(texts):
            targets = np.array([*ids, 0])
            for start, first, stop in windows.cover(len(ids)):
                at_end = stop == len(ids) and not tokens_only
                predicted = np.arange(first or not self.prefix, stop + at_end)
                inputs = self.prefix + ids[start : stop - tokens_only]
                if inputs:
                    offset = len(self.prefix) - start
                    pieces.append(Piece(index, inputs, offset, first, stop, predicted, targets[predicted]))
        return pieces

    def _batches(self, pieces: list[Piece]) -> list[list[Piece]]:
        n_tokens = batches.batch_tokens(self.network.device)
        short = {index: piece.ids for index, piece in enumerate(pieces) if self._packs(piece)}
        long = {index: len(piece.ids) for index, piece in enumerate(pieces) if index not in short}
        groups = batches.by_length(long, n_tokens) + batches.by_prefix(short, n_tokens)
        return [[pieces[index] for index in group] for group in groups]

    def _packs(self, piece: Piece) -> bool:
        return len(piece.ids) <= batches.LONGEST_PACKED and len(piece.ids) <= self.tree_reach

    def _pass(
        self, request: Request, tokens_only: bool, pieces: Sequence[Piece]
    ) -> list[tuple[Piece, dict[int, np.ndarray], np.ndarray]]:
        """One forward pass: each piece with its layers and its predictions."""
        network, last = self.network, self.source.n_layers if request.lens is None else request.lens
        sequences = [piece.ids for piece in pieces]
        if len(pieces) > 1 and self._packs(pieces[0]):
            layout = batches.packed(sequences, network.device, network.dtype)
        else:
            layout = batches.padded(sequences, network.device)
        hidden = network.layers({*request.layers, *[last] * request.surprisal}, **layout.inputs)
        placed = list(zip(pieces, layout.rows, strict=True))
        predictions = [np.empty(0)] * len(pieces)
        if request.surprisal:
            summary = summarise(
                network.logits,
                hidden[last],
                np.concatenate([rows[piece.offset + piece.predicted - 1] for piece, rows in placed]),
                np.concatenate([piece.targets for piece in pieces]),
                network.n_vocabulary,
                None if tokens_only else self.boundary_classes,
            )
            predictions = np.split(
                summary, np.cumsum([len(piece.targets) for piece in pieces[:-1]], dtype=int)
            )
        arrays = {layer: hidden[layer].float().cpu().numpy() for layer in request.layers}
        return [
            (
                piece,
                {layer: array[rows[piece.offset + piece.first :]] for layer, array in arrays.items()},
                predicted,
            )
            for (piece, rows), predicted in zip(placed, predictions, strict=True)
        ]
