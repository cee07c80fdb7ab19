"""Reads many competing continuations of a text word by word, for beam search."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from brainlm.lm.network import Head
from brainlm.lm.tokens import Speller
from brainlm.lm.windows import Windows
from brainlm.lm.words import separator

# The head's cost is mostly that of reading its weights, so this many more rows come almost free.
_FREE_ROWS = 64


@dataclass(eq=False, slots=True)
class Entry:
    """One token of one window. Windows that begin alike share their entries.

    Attributes
    ----------
    slot : where the `Memory` keeps it; -1 once it is freed.
    activations, output : (n_units,) the tree's layer, and the layer that the output head reads.
    following : (n_vocabulary,) log-probabilities of the next token, once they are needed.
    """

    parent: "Entry | None"
    token: int
    position: int
    slot: int
    activations: Tensor = field(init=False)
    output: Tensor = field(init=False)
    following: Tensor | None = None

    def path(self) -> list["Entry"]:
        """The window's entries up to this one."""
        path, entry = [], self
        while entry.parent is not None:
            path.append(entry)
            entry = entry.parent
        return path[::-1]


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """A text of `n_tokens` that ends in `word`. `entry` ends the window in which its next token is read."""

    entry: Entry
    n_tokens: int
    word: str


@dataclass(frozen=True)
class Extension:
    """The longer texts, their last words' `activations` (n, n_units), and `log_probability` (n,) in nats."""

    nodes: list[Node]
    activations: Tensor
    log_probability: Tensor


class Memory(Protocol):
    """Runs a model on new entries, and keeps whatever their descendants will need."""

    n_forward_tokens: int

    def compute(self, entries: Sequence[Entry], layers: tuple[int, int]) -> dict[int, Tensor]:
        """Those layers as (n_entries, n_units). The entries have the highest slots, in order."""

    def move(self, sources: list[int], targets: list[int]) -> None:
        """Copies slots."""


class PrefixTree:
    """Texts that grow from `root`, the empty one. Get one from `LanguageModel.prefix_tree`.

    Each word is read in exactly the window that `LanguageModel.activations` gives it.
    """

    def __init__(
        self,
        speller: Speller,
        prefix: list[int],
        head: Head,
        memory: Memory,
        windows: Windows,
        layers: tuple[int, int],
    ) -> None:
        """`layers` are the one to report and the one that `head` reads. Every window begins with `prefix`."""
        self._speller, self._head, self._memory = speller, head, memory
        self._windows, self._layers = windows, layers
        self._entries: list[Entry] = []
        self._children: dict[tuple[Entry | None, int], Entry] = {}
        self._tokens: dict[tuple[str | None, str], list[int]] = {}
        # A model without BOS predicts nothing at the start, so there all tokens are equally likely.
        uniform = torch.zeros(head.n_vocabulary, device=head.device).log_softmax(0)
        self.root = Node(self._walk(Entry(None, -1, -1, 0, uniform), prefix), 0, "")
        self._compute(0)

    @property
    def n_forward_tokens(self) -> int:
        """How many tokens have gone through the model."""
        return self._memory.n_forward_tokens

    @property
    def n_stored_tokens(self) -> int:
        """How many tokens are held now."""
        return len(self._entries)

    def first_tokens(self, words: Sequence[str]) -> Tensor:
        """(n_words,) each word's first token when it follows a space."""
        firsts = [tokens[0] for tokens in self._speller.words(words, " ")]
        return torch.tensor(firsts, dtype=torch.long, device=self._head.device)

    @torch.no_grad()
    def next_log_probabilities(self, nodes: Sequence[Node], first_tokens: Tensor) -> Tensor:
        """(n_nodes, n_first_tokens) nats, normalised over the whole vocabulary."""
        rows = self._following([_live(node) for node in nodes])
        chosen = first_tokens.to(self._head.device)
        return torch.stack([row.index_select(0, chosen) for row in rows])

    @torch.no_grad()
    def extend(self, parents: Sequence[Node], words: Sequence[str]) -> Extension:
        """Appends one word to each parent, in one forward pass."""
        n_before = len(self._entries)
        nodes, lasts = [], []
        predictions: list[tuple[int, Entry, int]] = []
        spelled = [
            (_live(parent), self._spell(parent, word)) for parent, word in zip(parents, words, strict=True)
        ]
        for index, (entry, tokens) in enumerate(spelled):
            n_tokens = parents[index].n_tokens
            for token in tokens:
                predictions.append((index, entry, token))
                last = entry = self._walk(entry, [token])
                n_tokens += 1
                if (start := self._windows.start(n_tokens)) != self._windows.start(n_tokens - 1):
                    overlap = entry.path()[start - n_tokens :]
                    entry = self._walk(self.root.entry, [each.token for each in overlap])
            nodes.append(Node(entry, n_tokens, words[index]))
            lasts.append(last)
        self._compute(n_before)
        soon = [node.entry for node in nodes] if len(nodes) <= _FREE_ROWS else []
        rows = self._following([entry for _, entry, _ in predictions], soon)
        terms = torch.stack([row[token] for row, (_, _, token) in zip(rows, predictions, strict=True)])
        owners = torch.tensor([index for index, _, _ in predictions], device=terms.device)
        activations = torch.stack([entry.activations for entry in lasts]).float()
        return Extension(nodes, activations, terms.new_zeros(len(nodes)).index_add_(0, owners, terms))

    def keep(self, nodes: Sequence[Node]) -> None:
        """Frees all that these nodes and the root do not need. No other node may be used afterwards."""
        ends = {_live(node) for node in [self.root, *nodes]}
        needed: set[Entry] = set()
        for entry in ends:
            while entry.parent is not None and entry not in needed:
                needed.add(entry)
                entry = entry.parent
        holes = []
        for entry in self._entries:
            if entry not in ends:
                entry.following = None
            if entry not in needed:
                del self._children[entry.parent, entry.token]
                holes.append(entry.slot)
                entry.slot = -1
        # The highest entries fill the holes, so that attention covers live tokens only.
        movers = [entry for entry in self._entries[len(needed) :] if entry.slot >= 0]
        self._memory.move([entry.slot for entry in movers], holes[: len(movers)])
        for entry, hole in zip(movers, holes, strict=False):
            entry.slot, self._entries[hole] = hole, entry
        del self._entries[len(needed) :]

    def _spell(self, parent: Node, word: str) -> list[int]:
        key = separator(parent.word, word) if parent.word else None, word
        if key not in self._tokens:
            self._tokens[key] = self._speller.words([word], key[0])[0]
        return self._tokens[key]

    def _walk(self, entry: Entry, tokens: Sequence[int]) -> Entry:
        for token in tokens:
            if (entry, token) not in self._children:
                self._entries.append(Entry(entry, token, entry.position + 1, len(self._entries)))
                self._children[entry, token] = self._entries[-1]
            entry = self._children[entry, token]
        return entry

    def _compute(self, first: int) -> None:
        if new := self._entries[first:]:
            layers = self._memory.compute(new, self._layers)
            for entry, activations, output in zip(
                new, *(layers[layer] for layer in self._layers), strict=True
            ):
                entry.activations, entry.output = activations, output

    def _following(self, entries: Sequence[Entry], soon: Sequence[Entry] = ()) -> list[Tensor]:
        """The entries' next-token log-probabilities. If the head must run, it serves `soon` as well."""
        if any(entry.following is None for entry in entries):
            missing = [entry for entry in dict.fromkeys([*entries, *soon]) if entry.following is None]
            logits = self._head.logits(torch.stack([entry.output for entry in missing]))
            for entry, row in zip(missing, logits.log_softmax(1), strict=True):
                entry.following = row
        return [entry.following for entry in entries if entry.following is not None]


def _live(node: Node) -> Entry:
    if node.entry.slot < 0:
        raise ValueError("This node was freed by an earlier call of keep().")
    return node.entry
