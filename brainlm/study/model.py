"""Which language model an analysis uses, and where it runs."""

from typing import Literal

from brainlm.data.settings import Settings
from brainlm.lm.model import DEFAULT_MODEL, LanguageModel


class ModelSettings(Settings):
    """The arguments of `LanguageModel`."""

    model: str = DEFAULT_MODEL
    device: str | None = None
    dtype: Literal["float32", "bfloat16"] = "float32"

    def load(self) -> LanguageModel:
        """The model, without its weights yet. A device that was named is checked now."""
        if self.device not in (None, "cpu"):
            from brainlm.ridge.products import choose_device

            choose_device(self.device)
        return LanguageModel(self.model, device=self.device, dtype=self.dtype)
