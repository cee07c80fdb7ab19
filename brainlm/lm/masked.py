"""Masked models: BERT, RoBERTa and the like."""

from brainlm.data.errors import InputError
from brainlm.lm.bidirectional import Bidirectional, Probe
from brainlm.lm.sources import Source

# Where a text stops, the model expects a full stop. More masks tell it that the text goes on, but not how.
N_OPEN_MASKS = 3


class Masked(Bidirectional):
    """Pseudo-surprisal masks a token and the rest of its word (Kauf & Ivanova 2023)."""

    kind = "AutoModelForMaskedLM"

    def __init__(self, source: Source, device: str | None, dtype: str) -> None:
        super().__init__(source, device, dtype)
        self.n_encoder_layers = source.n_layers

    def guesses(self, left: list[int], word: list[int], right: list[int] | None) -> list[Probe]:
        mask = self.tokenizer.pretrained.mask_token_id
        if mask is None:
            raise InputError(f"{self.source.location} has no mask token, so it gives no probabilities.")
        rest = [mask] * N_OPEN_MASKS if right is None else right
        first = len(self.tokenizer.frame[0]) + len(left)
        return [
            Probe(
                self.framed(left + word[:known] + [mask] * (len(word) - known) + rest),
                guessed=range(first + known, first + known + 1),
            )
            for known in range(len(word))
        ]
