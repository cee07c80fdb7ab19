"""What a model's name refers to, found without importing transformers or reading weights."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from brainlm.data.errors import InputError

_MODEL_FILES = {".json", ".safetensors", ".bin", ".txt", ".model", ".jinja"}
_BIDIRECTIONAL = ("bert", "electra", "mpnet")
_UNSTATED_CONTEXT = 2048


@dataclass(frozen=True)
class Source:
    """A model before it is loaded.

    Attributes
    ----------
    family : a key of `brainlm.lm.model.FAMILIES`.
    location : a Hugging Face name, or the absolute path of a folder or file.
    folder : where its files are on this machine.
    commit : the Hugging Face commit, if it came from there.
    options : the prefixes of the name, such as "untrained".
    """

    family: str
    location: str
    folder: Path
    n_layers: int
    max_context: int
    commit: str | None = None
    options: tuple[str, ...] = ()

    def content(self) -> str:
        """The commit, or else a hash of the model's files."""
        if self.commit:
            return self.commit
        digest = hashlib.sha256()
        for path in sorted(self.folder.iterdir()):
            if path.suffix in _MODEL_FILES:
                with path.open("rb") as file:
                    digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:40]


def find(name: str) -> Source:
    """The model that `name` refers to."""
    return find_transformer(name)


def find_transformer(name: str) -> Source:
    """A transformer in a folder, or on Hugging Face as NAME or NAME@REVISION."""
    path, commit = Path(name).expanduser(), None
    if path.is_dir():
        folder = path.resolve()
        location = str(folder)
    else:
        location, _, revision = name.partition("@")
        folder = _hub_config(location, revision or None).parent
        commit = folder.name
    config = read_settings(folder / "config.json")
    config = config.get("text_config") or config
    n_layers = _first(config, "num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers")
    if n_layers is None:
        raise InputError(f"{name} is not a language model: its config.json gives no number of layers.")
    max_context = _first(config, "max_position_embeddings", "n_positions", "max_seq_len") or _UNSTATED_CONTEXT
    family = _family(config)
    if family == "encoder-decoder":
        n_layers += _first(config, "num_decoder_layers", "decoder_layers") or n_layers
    if config.get("model_type") in ("roberta", "xlm-roberta", "camembert", "mpnet"):
        max_context -= 2  # Their positions are numbered from after the padding token.
    return Source(family, location, folder, n_layers, max_context, commit)


def read_settings(path: Path) -> dict[str, Any]:
    """The JSON file that describes a model."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"{path.parent} is not a model: its {path.name} cannot be read ({error}). "
            "Give a folder written by `brainlm train` or by transformers' save_pretrained."
        ) from error


def _first(config: dict[str, Any], *keys: str) -> int | None:
    return next((config[key] for key in keys if isinstance(config.get(key), int) and config[key] > 0), None)


def _family(config: dict[str, Any]) -> str:
    architectures = " ".join(config.get("architectures") or [])
    if config.get("is_encoder_decoder"):
        return "encoder-decoder"
    bidirectional = any(part in config.get("model_type", "") for part in _BIDIRECTIONAL)
    return (
        "masked"
        if "MaskedLM" in architectures or (bidirectional and not config.get("is_decoder"))
        else "causal"
    )


def _hub_config(name: str, revision: str | None) -> Path:
    """The model's config.json. A copy on this machine wins, so results do not change when the hub does."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, "config.json", revision=revision)
        return Path(
            cached if isinstance(cached, str) else hf_hub_download(name, "config.json", revision=revision)
        )
    except Exception as error:  # The hub's client raises its own errors, its HTTP library's and ValueError.
        raise InputError(
            f"Model {name!r} is not a folder, is not in the Hugging Face cache, and could not be downloaded "
            f"({type(error).__name__}). Check the name and the network; a gated model needs `hf auth login`. "
            f"Without a network, run `hf download {name} --local-dir DIR` elsewhere and pass -m DIR, "
            "or make a model with `brainlm train`."
        ) from error
