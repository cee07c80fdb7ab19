"""Left-to-right transformers: GPT-2, Pythia, Llama and the like."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch

from brainlm.data.progress import Progress
from brainlm.lm import batches
from brainlm.lm.family import Analysis, Request, Words
from brainlm.lm.memories import KeyValuePool, Rereading
from brainlm.lm.network import within_memory
from brainlm.lm.predictions import BITS, summarise
from brainlm.lm.prefixes import PrefixTree
from brainlm.lm.sources import Source
from brainlm.lm.tokens import Tokens
from brainlm.lm.transformer import Transformer
from brainlm.lm.windows import Windows

# The columns of a prediction, in nats.
_TOKEN, _ENTROPY, _BOUNDARY, _OPENING = range(4)


@dataclass(frozen=True)
class _Piece:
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


class Causal(Transformer):
    """Reads texts in overlapping windows, each of which begins with `prefix`: BOS, if the model has one."""

    kind = "AutoModelForCausalLM"

    def __init__(self, source: Source, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(source, device, dtype)
        self.prefix = self._prefix()
        self.device, self.n_layers = device, source.n_layers
        self.n_vocabulary, self.logits = self.network.n_vocabulary, self.network.logits
        self.word_tokens = self.tokenizer.words

    def prefix_tree(self, layer: int, context: int) -> PrefixTree:
        self.require_head()
        windows = self.windows(context)
        pooled = len(self.prefix) + windows.capacity <= self.tree_reach
        return PrefixTree(self, (KeyValuePool if pooled else Rereading)(self.network), windows, layer)

    def _prefix(self) -> list[int]:
        tokenizer = self.tokenizer.pretrained
        stated = [tokenizer.bos_token_id, getattr(self.network.model.config, "bos_token_id", None)]
        return [token for token in stated if token in tokenizer.all_special_ids][:1]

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
                result["entropy"] = BITS * predictions[index][tokens.edges[:-1], _ENTROPY]
            results.append(result)
        return results

    def log_probability(self, sentences: Sequence[str], context: int, progress: Progress) -> np.ndarray:
        request = Request((), True, context)
        _, predictions = self.read(self.tokenizer.strings(sentences), request, progress, tokens_only=True)
        return np.array([each[not self.prefix : -1, _TOKEN].sum() for each in predictions])

    def _surprisal(self, tokens: Tokens, predictions: np.ndarray, corrected: bool) -> np.ndarray:
        log_probability = tokens.sum_by_word(predictions[:-1, _TOKEN])
        if corrected and len(self.tokenizer.space_initial):
            # Between words that are written together there is no boundary to account for.
            boundary = np.where(tokens.spaced, predictions[tokens.edges, _BOUNDARY], 0.0)
            opens_with_space = tokens.ids[0] in self._space_initial
            boundary[0] = predictions[0, _BOUNDARY if opens_with_space else _OPENING]
            log_probability += np.diff(boundary)
        return -BITS * log_probability

    @cached_property
    def _space_initial(self) -> frozenset[int]:
        return frozenset(self.tokenizer.space_initial.tolist())

    @cached_property
    def _classes(self) -> torch.Tensor:
        """(n_vocabulary, 2): the tokens that may follow a word's end, and those that may open a text."""
        classes = torch.zeros(self.network.n_vocabulary, 2)
        classes[self.tokenizer.space_initial, 0] = 1
        classes[:, 1] = 1 - classes[:, 0]
        if (end := self.tokenizer.pretrained.eos_token_id) is not None:
            classes[end, 0] = 1
        return classes.to(self.network.device)

    def read(
        self, texts: Sequence[list[int]], request: Request, progress: Progress, tokens_only: bool = False
    ) -> tuple[list[dict[int, np.ndarray]], list[np.ndarray]]:
        """For each text, its layers (n_tokens, n_units) and its predictions (n_tokens + 1, n_columns).

        Prediction t is made just before token t, and is NaN where nothing comes before it.
        With `tokens_only` it has just the token's log-probability, and the last one is not made.
        """
        if request.surprisal:
            self.require_head()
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

    def _pieces(self, texts: Sequence[list[int]], windows: Windows, tokens_only: bool) -> list[_Piece]:
        pieces = []
        for index, ids in enumerate(texts):
            targets = np.array([*ids, 0])
            for start, first, stop in windows.cover(len(ids)):
                at_end = stop == len(ids) and not tokens_only
                predicted = np.arange(first or not self.prefix, stop + at_end)
                inputs = self.prefix + ids[start : stop - tokens_only]
                if inputs:
                    offset = len(self.prefix) - start
                    pieces.append(_Piece(index, inputs, offset, first, stop, predicted, targets[predicted]))
        return pieces

    def _batches(self, pieces: list[_Piece]) -> list[list[_Piece]]:
        n_tokens = batches.batch_tokens(self.network.device)
        short = {index: piece.ids for index, piece in enumerate(pieces) if self._packs(piece)}
        long = {index: len(piece.ids) for index, piece in enumerate(pieces) if index not in short}
        groups = batches.by_length(long, n_tokens) + batches.by_prefix(short, n_tokens)
        return [[pieces[index] for index in group] for group in groups]

    def _packs(self, piece: _Piece) -> bool:
        return len(piece.ids) <= batches.LONGEST_PACKED and len(piece.ids) <= self.tree_reach

    @cached_property
    def tree_reach(self) -> int:
        """The longest sequence that the model reads rightly from positions and a mask of our own; or 0.

        Recurrent layers and position biases ignore those without an error, so this is found by trial.
        """
        network, last = self.network, self.source.n_layers
        if not network.model.is_backend_compatible():
            return 0
        sequences = [[5, 6, 7, 8, 9, 10], [5, 11, 12]]
        tree = batches.packed(sequences, network.device, network.dtype)
        alone = network.layers([last], **batches.padded(sequences[1:], network.device).inputs)[last]
        try:
            together = network.layers([last], **tree.inputs)[last][tree.rows[1]]
        except (RuntimeError, ValueError, TypeError, IndexError):
            return 0
        tolerance = 1e-4 if network.dtype == torch.float32 else 2e-2
        if ((together - alone).norm(dim=1) > tolerance * alone.norm(dim=1)).any():
            return 0
        config = network.model.config.get_text_config()
        limits = [getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size")]
        return min(limit for limit in [*limits, self.source.max_context] if limit)

    def _pass(
        self, request: Request, tokens_only: bool, pieces: Sequence[_Piece]
    ) -> list[tuple[_Piece, dict[int, np.ndarray], np.ndarray]]:
        """One forward pass: each piece with its layers and its predictions."""
        network, last = self.network, self.source.n_layers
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
                None if tokens_only else self._classes,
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
