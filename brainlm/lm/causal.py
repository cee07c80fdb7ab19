"""Left-to-right transformers: GPT-2, Pythia, Llama and the like, as plain text or in a chat."""

from datetime import datetime
from functools import cached_property
from inspect import signature

from brainlm.data.errors import InputError
from brainlm.lm import batches
from brainlm.lm.left_to_right import LeftToRight
from brainlm.lm.memories import KeyValuePool, Rereading
from brainlm.lm.network import Network
from brainlm.lm.prefixes import PrefixTree
from brainlm.lm.sources import Source
from brainlm.lm.tokens import Tokenizer
from brainlm.lm.transformer import Transformer

_MESSAGE = "MESSAGE"


class Causal(Transformer, LeftToRight):
    """With the option "chat", each window is the start of a user's message in the model's own template."""

    kind = "AutoModelForCausalLM"
    network: Network
    tokenizer: Tokenizer

    def __init__(self, source: Source, device: str | None, dtype: str) -> None:
        super().__init__(source, device, dtype)
        self.prefix = self._chat_prefix() if "chat" in source.options else self._bos()
        self._require_causal()

    def _bos(self) -> list[int]:
        """What the tokenizer itself puts first, which in XGLM is not its `bos_token`; or else that token."""
        tokenizer = self.tokenizer.pretrained
        stated: list = [tokenizer.bos_token_id, getattr(self.network.model.config, "bos_token_id", None)]
        return (
            self.tokenizer.frame[0] or [token for token in stated if token in tokenizer.all_special_ids][:1]
        )

    def _chat_prefix(self) -> list[int]:
        tokenizer = self.tokenizer.pretrained
        if not tokenizer.chat_template:
            raise InputError(f"{self.source.location} has no chat template. Name it without 'chat:'.")
        # Some templates hold today's date, which would change the results from day to day.
        chat = tokenizer.apply_chat_template(
            [{"role": "user", "content": _MESSAGE}],
            tokenize=False,
            strftime_now=datetime(2024, 1, 1).strftime,
        )
        prefix = self.tokenizer.template(chat[: chat.rindex(_MESSAGE)].rstrip(" "))
        if len(prefix) + 2 > self.source.max_context:
            raise InputError(f"The chat template of {self.source.location} fills its whole context.")
        return prefix

    def _require_causal(self) -> None:
        last = self.source.n_layers
        layout = batches.padded([[5, 6, 7], [5, 8, 9]], self.network.device)
        first, second = self.network.layers([last], **layout.inputs)[last][::3].float()
        if not self.network.agree(first, second):
            raise InputError(
                f"{self.source.location} sees later words, but is not a masked model of a known kind. "
                "Choose another model."
            )

    def prefix_tree(self, layer: int, context: int) -> PrefixTree:
        windows = self.windows(context)
        # A model swallows a keyword that it does not know, and this one has been renamed before.
        takes_cache = "cache" in signature(self.network.model.forward).parameters
        pooled = takes_cache and len(self.prefix) + windows.capacity <= self.tree_reach
        memory = KeyValuePool(self.network) if pooled else Rereading(self.network)
        return PrefixTree(
            self.tokenizer, self.prefix, self.network, memory, windows, (layer, self.source.n_layers)
        )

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
        if not network.agree(together, alone):
            return 0
        config = network.model.config.get_text_config()
        limits = [getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size")]
        return min(limit for limit in [*limits, self.source.max_context] if limit)
