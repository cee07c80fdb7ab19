"""Which language model an analysis uses, and where it runs."""

from typing import Literal

from brainlm.data.settings import Settings
from brainlm.lm.model import LanguageModel


class ModelSettings(Settings):
    """The arguments of `LanguageModel`."""

    model: str = "openai-community/gpt2"
    device: str | None = None
    dtype: Literal["float32", "bfloat16"] = "float32"

    def load(self) -> LanguageModel:
        return LanguageModel(self.model, device=self.device, dtype=self.dtype)
