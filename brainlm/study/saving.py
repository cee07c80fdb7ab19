"""Fitted models on disk."""

from pathlib import Path
from typing import Any

from brainlm.decoding.export import AnyDecoder, export_decoder, restore_decoder
from brainlm.encoding.export import ENCODING_MODEL, export_model, restore_model
from brainlm.encoding.model import EncodingModel
from brainlm.io.archive import read_archive, write_archive
from brainlm.io.outputs import output_file
from brainlm.lm.model import LanguageModel

DECODER = "decoder"


def save_model(model: EncodingModel | AnyDecoder, path: Path | str) -> None:
    """Writes a fitted encoding model or decoder to one .npz file."""
    with output_file(Path(path)) as partial:
        if isinstance(model, AnyDecoder):
            write_archive(partial, DECODER, *export_decoder(model))
        else:
            write_archive(partial, ENCODING_MODEL, *export_model(model, model.readout_))


def load_model(path: Path | str, lm: LanguageModel | None = None, **options: Any) -> EncodingModel:
    """Opens an encoding model from `save_model` or `brainlm encode`.

    Give `lm` to choose a device, or if the language model has moved. `options` are `cache` and `progress`.
    """
    settings, arrays = read_archive(Path(path), ENCODING_MODEL)
    return restore_model(settings, arrays, lm or saved_language_model(settings), **options)


def load_decoder(path: Path | str, lm: LanguageModel | None = None, **options: Any) -> AnyDecoder:
    """As `load_model`, for a decoder. `options` may also be fields of `SearchSettings`."""
    settings, arrays = read_archive(Path(path), DECODER)
    return restore_decoder(settings, arrays, lm or saved_language_model(settings), **options)


def saved_language_model(settings: dict[str, Any], device: str | None = None) -> LanguageModel:
    """The language model that saved settings name."""
    return LanguageModel(settings["model"]["name"], dtype=settings["model"]["dtype"], device=device)
