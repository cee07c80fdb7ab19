"""The choices that define an encoding model."""

from typing import Self

from pydantic import Field, model_validator

from brainlm.data.settings import Settings


class EncodingSettings(Settings):
    """The choices that define an encoding model.

    Attributes
    ----------
    features : built-in features, or the user's regressors by column name.
    controls : more controls, beside word rate, word length and log frequency.
    layers : the layers to choose among; by default all.
    context : the model's window in tokens; by default 96 for activations and its longest for surprisal.
    hrf : convolve with the canonical HRF, and do not stack delays.
    delays : in seconds; by default whole volumes about 2 s apart, from 2 to 8 s.
    language : the transcripts' language, for word frequencies.
    """

    features: tuple[str, ...] = Field(("activations",), min_length=1)
    controls: tuple[str, ...] = ()
    layers: tuple[int, ...] | None = Field(None, min_length=1)
    context: int | None = Field(None, ge=2)
    hrf: bool = False
    delays: tuple[float, ...] | None = Field(None, min_length=1)
    language: str = "en"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.hrf and self.delays:
            raise ValueError("Give hrf or delays, not both.")
        if any(abs(delay) > 30 for delay in self.delays or ()):
            raise ValueError("Delays are in seconds, and at most 30.")
        names = [*self.features, *self.controls]
        if len(set(names)) < len(names):
            raise ValueError(f"A name stands twice among the features and controls: {', '.join(names)}.")
        return self
