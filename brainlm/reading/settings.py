"""The choices that define an analysis of reading times."""

from typing import Literal, Self

from pydantic import Field, model_validator

from brainlm.io.reading_times import TableSettings


class ReadingSettings(TableSettings):
    """The table's columns, as in `TableSettings`, and the analysis.

    Attributes
    ----------
    spillover : how many earlier words' length, frequency and surprisal predict a word's time.
    log : model the logarithm of the times.
    entropy : add the language model's entropy, at the same lags, to the regression.
    min_rt, max_rt : the shortest and longest times kept, in ms. `min_rt` is by default 80 for trials,
        and 0 for word means, which may count a skipped word as zero.
    skipped : a time of zero is a skipped word; "drop" it, or keep it as "zero".
    language : of the text, for word frequencies.
    context, boundary_correction, leading_space : as for `LanguageModel.analyse`.
    """

    spillover: int = Field(default=2, ge=0, le=6)
    log: bool = False
    entropy: bool = False
    min_rt: float | None = Field(default=None, ge=0)
    max_rt: float = Field(default=3000, gt=0)
    skipped: Literal["drop", "zero"] = "drop"
    language: str = "en"
    context: int | None = Field(default=None, ge=2)
    boundary_correction: bool = True
    leading_space: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.log and self.skipped == "zero":
            raise ValueError("Zero has no logarithm. Leave out either --log or --skipped zero.")
        if (self.min_rt or 0) >= self.max_rt:
            raise ValueError("--min-rt must be below --max-rt.")
        return self
