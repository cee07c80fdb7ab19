"""Encoder-decoder models: T5, BART and the like."""

from functools import cached_property
from typing import Any

import torch

from brainlm.data.errors import InputError
from brainlm.lm.bidirectional import Bidirectional, Probe
from brainlm.lm.network import find_blocks

_SENTINEL = "<extra_id_0>"


class EncoderDecoder(Bidirectional):
    """The encoder's blocks are numbered first, then the decoder's.

    The decoder does what it was trained to do: it fills in a word that is hidden from the encoder.
    """

    kind = "AutoModelForSeq2SeqLM"

    def _blocks(self, model: Any) -> list[torch.nn.Module]:
        self.n_encoder_layers = model.config.num_hidden_layers
        n_decoder_layers, name = self.source.n_layers - self.n_encoder_layers, self.source.location
        encoder = find_blocks(model.get_encoder(), self.n_encoder_layers, name)
        return encoder + find_blocks(model.get_decoder(), n_decoder_layers, name)

    @cached_property
    def _sentinel(self) -> int | None:
        return self.tokenizer.pretrained.backend_tokenizer.token_to_id(_SENTINEL)

    def guesses(self, left: list[int], word: list[int], right: list[int] | None) -> list[Probe]:
        gap = self.tokenizer.pretrained.mask_token_id if self._sentinel is None else self._sentinel
        start = getattr(self.network.model.config, "decoder_start_token_id", None)
        if gap is None or start is None:
            raise InputError(
                f"{self.source.location} has no token for a gap or a start, so its decoder cannot read plain "
                f"text. Use its encoder: layers 0 to {self.n_encoder_layers}."
            )
        # T5 writes just the gap, after its sentinel. BART writes the whole text again.
        lead = self.tokenizer.frame[0] + left if self._sentinel is None else [gap]
        decoder = [start, *lead, *word]
        read = range(len(decoder) - len(word), len(decoder))
        ids = self.framed([*left, gap, *(right or [])])
        return [Probe(ids, read, range(read.start - 1, read.stop - 1), decoder)]
