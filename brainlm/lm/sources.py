"""What a model's name refers to, found without importing transformers or reading weights."""

import hashlib
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from brainlm.data.errors import InputError
from brainlm.io.files import read_json, refuse, why_absent
from brainlm.io.outputs import PROVENANCE, checksum
from brainlm.lm.family import Family

TRAINED_SETTINGS, TRAINED_WEIGHTS, TRAINED_FORMAT = "model.json", "weights.npz", 1

_MODEL_FILES = {".json", ".safetensors", ".bin", ".npz", ".txt", ".model", ".jinja"}
_BIDIRECTIONAL = ("bert", "electra", "mpnet")
# These number their positions from after the padding token, so they have two fewer than they state.
_POSITIONS_AFTER_PADDING = ("roberta", "camembert", "mpnet", "data2vec-text", "xmod")
_UNSTATED_CONTEXT = 2048
_BASELINE_UNITS = {"onehot": 2000, "random": 300}


@dataclass(frozen=True)
class Kind:
    """A family: its module and class, how it predicts words if it does, and whether it has activations."""

    path: str
    predicts: Literal["next", "masked"] | None = None
    has_activations: bool = True


FAMILIES = {
    "causal": Kind("causal.Causal", "next"),
    "masked": Kind("masked.Masked", "masked"),
    "encoder-decoder": Kind("encoder_decoder.EncoderDecoder", "masked"),
    "ngram": Kind("ngram.Ngram", "next", has_activations=False),
    "recurrent": Kind("recurrent.Recurrent", "next"),
    "onehot": Kind("vectors.OneHot"),
    "random": Kind("vectors.RandomVectors"),
    "vector-file": Kind("vectors.VectorFile"),
    "input-embeddings": Kind("vectors.InputEmbeddings"),
}


@dataclass(frozen=True)
class Source:
    """A model before it is loaded.

    Attributes
    ----------
    family : a key of `FAMILIES`.
    location : a Hugging Face name, or the absolute path of a folder or file.
    path : where it is on this machine, if it has files.
    commit : the Hugging Face commit, if it came from there.
    options : the prefixes of the name, such as "untrained".
    settings : those of a trained model, with its vocabulary, or of a baseline.
    inner : the model that this one is taken from.
    """

    family: str
    location: str
    path: Path | None = None
    n_layers: int = 0
    max_context: int = _UNSTATED_CONTEXT
    commit: str | None = None
    options: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    inner: "Source | None" = None

    def revision(self) -> str:
        """The options, and the commit or else a hash of the files."""
        if self.inner:
            return f"{self.family}:{self.inner.revision()}"
        if self.path is None:
            return f"{self.family}:{self.settings}"
        return ":".join([*self.options, self.commit or _hash(self.path)])

    def load(self, device: str | None, dtype: str) -> Family:
        module, name = FAMILIES[self.family].path.split(".")
        return getattr(import_module(f"brainlm.lm.{module}"), name)(self, device, dtype)


def find(name: str) -> Source:
    """The model that `name` refers to. A file or model folder of that name wins over any other reading."""
    path = Path(name).expanduser().resolve()
    prefix, _, rest = name.partition(":")
    if (path / TRAINED_SETTINGS).is_file() and not (path / "config.json").is_file():
        return _trained(path)
    if path.is_file() or (path.suffix in (".txt", ".vec") and ":" not in name):
        return _vector_file(path)
    if prefix in _BASELINE_UNITS and not (path / "config.json").is_file():
        return _baseline(prefix, rest)
    if prefix in ("untrained", "chat", "embeddings") and rest:
        return _variant(prefix, find(rest), rest)
    return find_transformer(name)


def find_transformer(name: str) -> Source:
    """A transformer in a folder, or on Hugging Face as NAME or NAME@REVISION."""
    folder, commit = Path(name).expanduser().resolve(), None
    location = str(folder)
    if not folder.is_dir() and not name.startswith((".", "~")) and not Path(name).is_absolute():
        location, _, revision = name.partition("@")
        folder = _hub_config(location, revision or None).parent
        commit = folder.name
    if not (folder / "config.json").exists():
        raise InputError(
            f"{name} is not a model: there is no {folder / 'config.json'}. "
            "Give a folder written by `brainlm train` or by transformers' save_pretrained."
        )
    config = read_json(folder / "config.json")
    config = config.get("text_config") or config
    n_layers = _first(config, "num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers")
    if n_layers is None:
        raise InputError(f"{name} is not a language model: its config.json gives no number of layers.")
    family = _family(config)
    if family == "encoder-decoder":
        n_layers += _first(config, "num_decoder_layers", "decoder_layers") or n_layers
    return Source(family, location, folder, n_layers, _max_context(config), commit)


def download_advice(name: str) -> str:
    """What to do when a model's files cannot be fetched from Hugging Face."""
    return (
        "Check the name and the network; a gated model needs `hf auth login`. Without a network, run "
        f"`hf download {name} --local-dir DIR` elsewhere and pass -m DIR, "
        "or make a model with `brainlm train`."
    )


def _trained(folder: Path) -> Source:
    settings = read_json(folder / TRAINED_SETTINGS)
    known = settings.get("family") in FAMILIES and "vocabulary" in settings
    if settings.get("format") != TRAINED_FORMAT or not known:
        raise InputError(
            f"{folder / TRAINED_SETTINGS} is not in format {TRAINED_FORMAT} of `brainlm train`. "
            "Train the model again, or upgrade brainlm."
        )
    refuse([why_absent(folder / TRAINED_WEIGHTS)])
    return Source(settings["family"], str(folder), folder, settings.get("n_layers", 0), settings=settings)


def _vector_file(path: Path) -> Source:
    refuse([why_absent(path)])
    return Source("vector-file", str(path), path)


def _baseline(family: str, argument: str) -> Source:
    if family == "onehot" and argument and not argument.isdecimal():
        inner = find(argument)
        if "vocabulary" not in inner.settings:
            raise InputError(
                f"onehot: takes a number of words or a folder from `brainlm train`, not {argument}."
            )
        return Source(family, inner.location, inner=inner)
    if argument and not (argument.isdecimal() and 1 <= int(argument) <= 20_000):
        raise InputError(f"{family}:{argument} needs a number of units from 1 to 20000 after the colon.")
    settings: dict[str, Any] = {"n_units": int(argument or _BASELINE_UNITS[family])}
    return Source(
        family, family, settings=settings | ({"words": version("wordfreq")} if family == "onehot" else {})
    )


def _variant(prefix: str, source: Source, name: str) -> Source:
    networks = ("causal", "masked", "encoder-decoder", "recurrent")
    if source.family not in (("causal",) if prefix == "chat" else networks):
        needed = "a left-to-right transformer" if prefix == "chat" else "a transformer or a trained network"
        raise InputError(f"{prefix}: must be followed by {needed}, and {name} is not one.")
    if prefix == "embeddings":
        return Source("input-embeddings", source.location, inner=source)
    return replace(source, options=tuple(sorted({prefix, *source.options})))


def _hash(path: Path) -> str:
    if path.is_file():
        return checksum(path)[:40]
    files = [
        file for file in sorted(path.iterdir()) if file.suffix in _MODEL_FILES and file.name != PROVENANCE
    ]
    sums = [(file.name, checksum(file)) for file in files if file.is_file()]
    return hashlib.sha256(repr(sums).encode()).hexdigest()[:40]


def _first(config: dict[str, Any], *keys: str) -> int | None:
    return next((config[key] for key in keys if isinstance(config.get(key), int) and config[key] > 0), None)


def _max_context(config: dict[str, Any]) -> int:
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if "long_factor" in rope:
        # LongRoPE gives all positions of a longer window other frequencies: later words change earlier ones.
        return _first(rope | config, "original_max_position_embeddings") or _UNSTATED_CONTEXT
    stated = _first(config, "max_position_embeddings", "n_positions", "max_seq_len", "context_length")
    offset = any(part in config.get("model_type", "") for part in _POSITIONS_AFTER_PADDING)
    return stated - 2 * offset if stated else _UNSTATED_CONTEXT


def _family(config: dict[str, Any]) -> str:
    if config.get("is_encoder_decoder"):
        return "encoder-decoder"
    if any("MaskedLM" in name for name in config.get("architectures") or []):
        return "masked"
    bidirectional = any(part in config.get("model_type", "") for part in _BIDIRECTIONAL)
    return "masked" if bidirectional and not config.get("is_decoder") else "causal"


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
            f"({type(error).__name__}). {download_advice(name)}"
        ) from error
