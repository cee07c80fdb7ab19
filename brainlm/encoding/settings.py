"""The choices that define an encoding model."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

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
    pooling : for trials, a text's last word or the mean over its words; by default chosen on training data.
    language : the transcripts' language, for word frequencies and the tagger.
    analyses : further analyses of the fit; docs/interpretation.md describes them.
    predictor : the number for each word whose signed effect "predictability" estimates.
    contexts, distances : the windows in tokens that "context" tries, and the words ahead for "forecast".
    word_classes : the transcripts' column of parts of speech, in place of the tagger's.
    feature_seed : of the features that are random: swapped words, shuffled orders and clusters.
    """

    features: tuple[str, ...] = Field(default=("activations",), min_length=1)
    controls: tuple[str, ...] = ()
    layers: tuple[int, ...] | None = Field(default=None, min_length=1)
    context: int | None = Field(default=None, ge=2)
    hrf: bool = False
    delays: tuple[float, ...] | None = Field(default=None, min_length=1)
    pooling: Literal["mean", "last"] | None = None
    language: str = "en"
    analyses: tuple[Literal["predictability", "context", "forecast", "lens", "heads", "phrases"], ...] = ()
    predictor: str = "surprisal"
    contexts: tuple[Annotated[int, Field(ge=2)], ...] = Field(default=(2, 4, 8, 16, 32, 96), min_length=1)
    distances: tuple[PositiveInt, ...] = Field(default=(1, 2, 4, 8, 16), min_length=1)
    word_classes: str | None = None
    feature_seed: int = Field(default=0, ge=0, lt=2**32)

    def seeded(self, seed: int) -> Self:
        """With a command's or study's seed, unless they have one of their own."""
        own = "feature_seed" in self.model_fields_set
        return self if own else self.model_copy(update={"feature_seed": seed % 2**32})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.hrf and self.delays:
            raise ValueError("Give hrf or delays, not both.")
        if any(abs(delay) > 30 for delay in self.delays or ()):
            raise ValueError("Delays are in seconds, and at most 30.")
        for option, analysis in (
            ("predictor", "predictability"),
            ("contexts", "context"),
            ("distances", "forecast"),
        ):
            if (
                getattr(self, option) != EncodingSettings.model_fields[option].default
                and analysis not in self.analyses
            ):
                raise ValueError(
                    f"--{option} belongs to an analysis that is not asked for. Add --analyses {analysis}."
                )
        names = [*self.features, *self.controls]
        if len(set(names)) < len(names):
            raise ValueError(f"A name stands twice among the features and controls: {', '.join(names)}.")
        return self
