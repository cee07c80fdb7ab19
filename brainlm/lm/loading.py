"""Loads a Hugging Face network and its tokenizer, quietly and without running code from the files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from brainlm.data.errors import InputError
from brainlm.io.files import read_json
from brainlm.lm.products import accelerate
from brainlm.lm.sources import Source, download_advice
from brainlm.lm.tokens import Tokenizer

_TOKENIZER_FILES = ("tokenizer.json", "merges.txt", "vocab.txt", "*.model")
# A config.json may name kernels on the hub, which transformers would download and run.
_BUILT_IN = {"attn_implementation": None, "experts_implementation": None}


@contextmanager
def quiet() -> Iterator[None]:
    """Hides the reports and bars of transformers, and then restores the user's settings."""
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load(source: Source, kind: str, device: torch.device, dtype: torch.dtype) -> tuple[Any, Tokenizer, bool]:
    """The network as transformers' class `kind`, its tokenizer, and whether the files hold its head."""
    assert source.path is not None
    # Given a name, transformers may ask the hub even for a model that is cached. Given a folder, it does not.
    name = source.path if _is_complete(source.path) else source.location
    # It would also have the hub convert a .bin checkpoint, and download that second copy before exiting.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    where = {"revision": source.commit, "trust_remote_code": False}
    auto = getattr(transformers, kind)
    try:
        with quiet():
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, **where)
            config = transformers.AutoConfig.from_pretrained(name, return_dict=True, **where)
            if "untrained" in source.options:
                with torch.random.fork_rng(devices=[]):
                    torch.default_generator.manual_seed(0)
                    model, missing = auto.from_config(config, dtype=torch.float32, **_BUILT_IN).to(dtype), []
            else:
                model, report = auto.from_pretrained(
                    name,
                    config=config,
                    dtype=dtype,
                    weights_only=True,
                    use_kernels=False,
                    output_loading_info=True,
                    **_BUILT_IN,
                    **where,
                )
                missing = sorted(key for key in report["missing_keys"] if "pooler." not in key)
    except MemoryError:
        raise
    except Exception as error:  # transformers, torch, safetensors and the hub's client each have their own.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        remedy = download_advice(source.location) if source.commit else "Check its weights and tokenizer."
        raise InputError(f"Model {source.location} could not be loaded ({cause}). {remedy}") from error
    # Without its files, transformers builds a tokenizer that knows only the special tokens.
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        remedy = download_advice(source.location) if source.commit else "Save its tokenizer.json beside it."
        raise InputError(f"Model {source.location} has no usable tokenizer. {remedy}")
    # Missing weights are filled with random numbers. T5, like a model without a head, is its own base model.
    body = "" if model.base_model is model else f"{model.base_model_prefix}."
    if absent := [key for key in missing if key.startswith(body)]:
        raise InputError(
            f"Model {source.location} lacks {len(absent)} of its weights, such as {absent[0]}. "
            "Download or save it again."
        )
    model = model.to(device).eval().requires_grad_(False)
    accelerate(model)
    return model, Tokenizer(tokenizer), not missing


def _is_complete(folder: Path) -> bool:
    """Whether a tokenizer and all the weights are there, so that the hub need not be asked."""
    choices = []
    for name in ("model.safetensors", "pytorch_model.bin"):
        index = folder / f"{name}.index.json"
        choices.append(read_json(index).get("weight_map", {}).values() if index.is_file() else [name])
    has_weights = any(all((folder / name).is_file() for name in set(names)) for names in choices)
    return has_weights and any(any(folder.glob(pattern)) for pattern in _TOKENIZER_FILES)
