"""Loads a Hugging Face network and its tokenizer, quietly and without running code from the files."""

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


def load(
    source: Source, kind: str, device: torch.device, dtype: torch.dtype
) -> tuple[Any, Tokenizer, set[str]]:
    """The network as transformers' class `kind`, its tokenizer, and the weights that the files lack."""
    complete = source.path is not None and _is_complete(source.path)
    where = {"revision": source.commit, "local_files_only": complete, "trust_remote_code": False}
    auto = getattr(transformers, kind)
    try:
        with quiet():
            tokenizer = transformers.AutoTokenizer.from_pretrained(source.location, **where)
            if "untrained" in source.options:
                config = transformers.AutoConfig.from_pretrained(source.location, **where)
                with torch.random.fork_rng(devices=[]):
                    torch.default_generator.manual_seed(0)
                    model, missing = auto.from_config(config, dtype=torch.float32).to(dtype), set()
            else:
                model, report = auto.from_pretrained(
                    source.location, dtype=dtype, weights_only=True, output_loading_info=True, **where
                )
                missing = set(report["missing_keys"])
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
    model = model.to(device).eval().requires_grad_(False)
    accelerate(model)
    return model, Tokenizer(tokenizer), missing


def _is_complete(folder: Path) -> bool:
    """Whether the tokenizer and all the weights are there, so that the network need not be asked."""
    choices = []
    for name in ("model.safetensors", "pytorch_model.bin"):
        index = folder / f"{name}.index.json"
        choices.append(read_json(index).get("weight_map", {}).values() if index.is_file() else [name])
    return any(all((folder / name).is_file() for name in {"tokenizer.json", *names}) for names in choices)
