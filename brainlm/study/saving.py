"""Fitted models on disk."""

from pathlib import Path
from typing import Any

from brainlm.encoding.export import export_model, restore_model
from brainlm.encoding.model import EncodingModel
from brainlm.io.archive import read_archive, write_archive
from brainlm.io.outputs import output_file
from brainlm.lm.model import LanguageModel

ENCODING_MODEL = "encoding model"


def save_model(model: EncodingModel, path: Path | str) -> None:
    """Writes a fitted model's settings and weights to one .npz file."""
    with output_file(Path(path)) as partial:
        write_archive(partial, ENCODING_MODEL, *export_model(model, model.readout_))


def load_model(path: Path | str, lm: LanguageModel | None = None, **options: Any) -> EncodingModel:
    """Opens a file from `save_model` or `brainlm encode`.

    Give `lm` to choose a device, or if the language model has moved. `options` are `cache` and `progress`.
    """
    settings, arrays = read_archive(Path(path), ENCODING_MODEL)
    return restore_model(settings, arrays, lm or saved_language_model(settings), **options)


def saved_language_model(settings: dict[str, Any], device: str | None = None) -> LanguageModel:
    """The language model that saved settings name."""
    return LanguageModel(settings["model"]["name"], dtype=settings["model"]["dtype"], device=device)
