"""A fitted decoder as settings and arrays, which `io` can write."""

from typing import Any

import numpy as np

from brainlm.data.trials import Trials
from brainlm.decoding.backward import BackwardModel
from brainlm.decoding.channel import Channel
from brainlm.decoding.decoder import TextDecoder
from brainlm.decoding.lexicon import Lexicon
from brainlm.decoding.lookahead import Lookahead
from brainlm.decoding.training import Trained
from brainlm.decoding.trial_decoder import TrialDecoder
from brainlm.decoding.trial_training import TrainedOnTrials
from brainlm.encoding.export import Exported, export_model, restore_model
from brainlm.lm.model import LanguageModel

AnyDecoder = TextDecoder | TrialDecoder
_LEXICON = ("heard", "fixed", "expected", "topics")


def export_decoder(decoder: AnyDecoder) -> Exported:
    """JSON settings and arrays from which `restore_decoder` rebuilds it. They hold the training texts."""
    trained = decoder.trained_
    channel = trained.channel
    settings, arrays = export_model(decoder.encoder, trained.readout)
    settings |= {
        "search": decoder.settings.model_dump(),
        "autocorrelation": channel.autocorrelation,
        "power": channel.power,
        "words": trained.lexicon.words,
    }
    arrays |= {
        "selected": trained.selected,
        "noise": trained.noise,
        "filters": channel.filters,
        "strength": channel.strength,
        **{name: getattr(trained.lexicon, name) for name in _LEXICON},
    }
    if isinstance(decoder, TrialDecoder):
        own = decoder.trained_
        settings["seen"] = [own.seen.texts, own.seen.groups, own.seen.images]
        arrays |= {"matrix": own.matrix, "lengths": own.lengths, **vars(own.lookahead)}
    else:
        backward, stories = decoder.trained_.backward, decoder.trained_.stories
        settings |= {"rate": backward.rate, "noise_agreement": decoder.noise_agreement_, "stories": stories}
        arrays["backward_weights"] = backward.weights
    return settings, arrays


def restore_decoder(
    settings: dict[str, Any], arrays: dict[str, np.ndarray], lm: LanguageModel, **options: Any
) -> AnyDecoder:
    """The fitted decoder. `options` go to its class, and can change the settings of its search."""
    kind = TrialDecoder if "pooling" in settings else TextDecoder
    decoder = kind(lm, **(settings["encoding"] | settings["search"] | options))
    decoder.encoder.readout_ = restore_model(settings, arrays, lm).readout_
    shared = (
        decoder.encoder.readout_,
        arrays["selected"],
        Channel(arrays["filters"], settings["autocorrelation"], arrays["strength"], settings["power"]),
        Lexicon(tuple(settings["words"]), *(arrays[name] for name in _LEXICON)),
        arrays["noise"],
    )
    if isinstance(decoder, TrialDecoder):
        lookahead = Lookahead(arrays["slopes"], arrays["offsets"], arrays["whiteners"])
        decoder.trained_ = TrainedOnTrials(
            *shared, arrays["matrix"], lookahead, arrays["lengths"], Trials(*settings["seen"])
        )
        return decoder
    backward = BackwardModel(arrays["backward_weights"], settings["rate"])
    decoder.trained_ = Trained(*shared, backward, tuple(map(tuple, settings["stories"])))
    same = decoder.settings.model_dump() == settings["search"]
    decoder.noise_agreement_ = settings["noise_agreement"] if same else decoder.search_noise()
    return decoder
