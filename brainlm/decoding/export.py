"""A fitted decoder as settings and arrays, which `io` can write."""

from typing import Any

import numpy as np

from brainlm.decoding.backward import BackwardModel
from brainlm.decoding.channel import Channel
from brainlm.decoding.decoder import TextDecoder
from brainlm.decoding.lexicon import Lexicon
from brainlm.decoding.training import Trained
from brainlm.encoding.export import Exported, export_model, restore_model
from brainlm.lm.model import LanguageModel


def export_decoder(decoder: TextDecoder) -> Exported:
    """JSON settings and arrays from which `restore_decoder` rebuilds it. They hold the training
    transcripts."""
    trained = decoder.trained_
    channel, backward, lexicon = trained.channel, trained.backward, trained.lexicon
    settings, arrays = export_model(decoder.encoder, trained.readout)
    settings |= {
        "search": decoder.settings.model_dump(),
        "autocorrelation": channel.autocorrelation,
        "power": channel.power,
        "rate": backward.rate,
        "noise_agreement": decoder.noise_agreement_,
        "words": lexicon.words,
        "stories": trained.stories,
    }
    arrays |= {
        "selected": trained.selected,
        "noise": trained.noise,
        "filters": channel.filters,
        "strength": channel.strength,
        "backward_weights": backward.weights,
        "heard": lexicon.heard,
        "fixed": lexicon.fixed,
        "expected": lexicon.expected,
        "topics": lexicon.topics,
    }
    return settings, arrays


def restore_decoder(
    settings: dict[str, Any], arrays: dict[str, np.ndarray], lm: LanguageModel, **options: Any
) -> TextDecoder:
    """The fitted decoder. `options` go to `TextDecoder`, and can change the settings of its search."""
    decoder = TextDecoder(lm, **(settings["encoding"] | settings["search"] | options))
    readout = decoder.encoder.readout_ = restore_model(settings, arrays, lm).readout_
    decoder.trained_ = Trained(
        readout,
        arrays["selected"],
        Channel(arrays["filters"], settings["autocorrelation"], arrays["strength"], settings["power"]),
        BackwardModel(arrays["backward_weights"], settings["rate"]),
        Lexicon(
            tuple(settings["words"]), *(arrays[name] for name in ("heard", "fixed", "expected", "topics"))
        ),
        tuple(map(tuple, settings["stories"])),
        arrays["noise"],
    )
    same = decoder.settings.model_dump() == settings["search"]
    decoder.noise_agreement_ = settings["noise_agreement"] if same else decoder.search_noise()
    return decoder
