"""The choices that define a decoder."""

from pydantic import Field

from brainlm.data.settings import Settings


class SearchSettings(Settings):
    """How a fitted decoder searches. The defaults were chosen on held-out training stories.

    Attributes
    ----------
    beam : hypotheses kept after each word. By default 4, and up to 20 as the channel's `reliability` rises:
        noisy recordings decode no better with a wider one.
    prior_weight : weight of log p(words) beside log p(BOLD | words).
    adaptation : share of the prior that comes from a trigram model of the training transcripts.
    topic_weight : weight of the evidence that the recording gives of the words' topic.
    repetition : nats charged for each recent use of a word beyond what its frequency leads one to expect.
    common_bonus : nats that a word earns, times the chance that 60 words of training text use it more often
        than the last 60 did. It keeps function words at their usual rate.
    signal_share : share of the recording's amplitude that a text is asked to explain, since a search that is
        asked for all of a noisy one fits its noise. By default, the channel's `reliability`.
    word_share : share of the predicted number of words that is written.
    """

    beam: int | None = Field(default=None, ge=1, le=5000)
    prior_weight: float = Field(default=0.1, ge=0)
    adaptation: float = Field(default=0.5, ge=0, le=1)
    topic_weight: float = Field(default=0.9, ge=0)
    repetition: float = Field(default=0.9, ge=0)
    common_bonus: float = Field(default=3.0, ge=0)
    signal_share: float | None = Field(default=None, gt=0, le=1)
    word_share: float = Field(default=0.9, gt=0, le=2)


class TrialSearchSettings(SearchSettings):
    """How a decoder of trials searches. The defaults were chosen on held-out training trials.

    A trial has no word rate or running topic, so `word_share` and `topic_weight` cannot be set.
    """

    beam: int = Field(default=20, ge=1, le=5000)
    prior_weight: float = Field(default=1.0, ge=0)
    adaptation: float = Field(default=0.9, ge=0, le=1)
    topic_weight: float = Field(default=0, ge=0, le=0)
    repetition: float = Field(default=0.25, ge=0)
    common_bonus: float = Field(default=0, ge=0)
    word_share: float = Field(default=1, ge=1, le=1)
