"""Loads a Hugging Face network and its tokenizer, quietly and without running code from the files."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from brainlm.data.errors import InputError
from brainlm.lm.products import accelerate
from brainlm.lm.sources import Source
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
    files = {path.name for path in source.path.iterdir()} if source.path else set()
    complete = "tokenizer.json" in files and not files.isdisjoint({"model.safetensors", "pytorch_model.bin"})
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
    except (OSError, ValueError, SafetensorError, pickle.UnpicklingError) as error:
        raise InputError(
            f"Model {source.location} could not be loaded: {str(error).splitlines()[0]} "
            "Check that its weights and tokenizer are all there, or that the network can fetch them."
        ) from error
    # Without its files, transformers builds a tokenizer that knows only the special tokens.
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(
            f"Model {source.location} has no usable tokenizer. Save its tokenizer.json beside it."
        )
    model = model.to(device).eval().requires_grad_(False)
    accelerate(model)
    return model, Tokenizer(tokenizer), missing
