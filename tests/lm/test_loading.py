import json
import shutil
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from brainlm.data.errors import InputError
from brainlm.lm.model import LanguageModel
from brainlm.lm.similarity import TextEmbedder
from brainlm.ridge.products import has_onednn, linear
from tests.tiny_models import CORPUS, tiny_model

STORY = CORPUS.split()[:50]


def configure(folder, **settings):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | settings))
    return folder


def test_describing_a_model_imports_neither_transformers_nor_torch(tiny):
    code = (
        "import sys; from brainlm.lm.model import LanguageModel; lm = LanguageModel(sys.argv[1]);"
        "print(bool(lm.revision), lm.layers, lm.max_context, lm.left_to_right,"
        "{'torch', 'transformers'} & {*sys.modules})"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code, tiny().name], capture_output=True, text=True, check=True
    )
    assert printed.stdout.strip() == "True (0, 1, 2, 3) 128 True set()"


def test_the_revision_follows_the_files_and_not_their_place(tiny, tmp_path):
    assert LanguageModel(shutil.copytree(tiny().name, tmp_path / "copy")).revision == tiny().revision
    assert LanguageModel(tiny_model(tmp_path / "copy", seed=1)).revision != tiny().revision


def test_a_model_that_cannot_be_fetched_says_what_to_do(monkeypatch, tmp_path):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(InputError, match="brainlm train"):
        LanguageModel("nobody/nothing")
    with pytest.raises(InputError, match="not a model"):
        LanguageModel(tmp_path / "absent")


@pytest.fixture
def cached(tiny, tmp_path, monkeypatch):
    """The snapshot of a model called some/model, whose weights are in shards. No socket can connect."""
    repository = tmp_path / "hub/models--some--model"
    snapshot = repository / "snapshots" / ("a" * 40)
    shutil.copytree(tiny().name, snapshot, ignore=shutil.ignore_patterns("*.safetensors"))
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny().name)
    model.save_pretrained(snapshot, max_shard_size="100KB")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(snapshot.name)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    for name in ("getaddrinfo", "socket.connect"):
        monkeypatch.setattr(f"socket.{name}", lambda *_, **__: pytest.fail("the network was asked"))
    return snapshot


def test_a_cached_model_needs_no_network(tiny, cached):
    assert len(list(cached.glob("*.safetensors"))) > 1
    np.testing.assert_allclose(LanguageModel("some/model").surprisal(STORY), tiny().surprisal(STORY))


@pytest.mark.parametrize("lost", ["*00001-of*", "tokenizer*"])
def test_a_half_downloaded_model_says_what_to_do(cached, monkeypatch, lost):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for path in cached.glob(lost):
        path.unlink()
    with pytest.raises(InputError, match=r"hf download some/model.*brainlm train"):
        LanguageModel("some/model").surprisal(["a"])


@pytest.mark.parametrize("fault", ["tokenizer*", "*.safetensors", "blocks"])
def test_an_incomplete_folder_is_refused(tiny, tmp_path, fault):
    folder = shutil.copytree(tiny().name, tmp_path / "copy", ignore=shutil.ignore_patterns(fault))
    if fault == "blocks":
        configure(folder, n_layer=4)
    with pytest.raises(InputError, match=r"tokenizer|weights"):
        LanguageModel(folder).surprisal(["a"])


def test_a_cached_model_in_the_older_files_needs_no_network(tiny, cached):
    """OPT has no tokenizer.json and, like Pythia's training steps, no safetensors."""
    torch.save(
        transformers.AutoModelForCausalLM.from_pretrained(cached).state_dict(), cached / "pytorch_model.bin"
    )
    transformers.AutoTokenizer.from_pretrained(cached).backend_tokenizer.model.save(str(cached))
    for path in [*cached.glob("model*"), *cached.glob("tokenizer*")]:
        path.unlink()
    threads = set(threading.enumerate())
    np.testing.assert_allclose(LanguageModel("some/model").surprisal(STORY), tiny().surprisal(STORY))
    assert not [thread for thread in set(threading.enumerate()) - threads if "conversion" in thread.name]


def test_weights_that_hold_code_are_refused_and_not_run(tiny, tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    folder = shutil.copytree(tiny().name, tmp_path / "copy", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save({"weight": Touch()}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="could not be loaded"):
        LanguageModel(folder).surprisal(["a"])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "settings",
    [{"attn_implementation": "nobody/kernel"}, {"return_dict": False}, {"output_attentions": True}],
)
def test_how_a_config_would_run_the_model_changes_nothing(tiny, cached, settings):
    lm = LanguageModel(configure(cached, **settings))
    np.testing.assert_allclose(lm.surprisal(STORY), tiny().surprisal(STORY), atol=1e-4)
    assert not lm._family.network.model.use_kernels


@pytest.mark.parametrize("architecture", ["t5", "bert"])
def test_a_lost_weight_is_never_filled_with_random_numbers(tiny, tmp_path, architecture):
    folder = shutil.copytree(tiny(architecture).name, tmp_path / "copy")
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    kept = {name: weight.clone() for name, weight in weights.items() if ".2." not in name}
    safetensors.torch.save_file(kept, folder / "model.safetensors")
    with pytest.raises(InputError, match="of its weights"):
        LanguageModel(folder).activations(STORY)
    with pytest.raises(InputError, match="of its weights"):
        TextEmbedder(folder).embed(["a"])


@pytest.mark.parametrize("architecture", ["flaubert", "longformer"])
def test_a_model_whose_blocks_cannot_be_read_is_refused(tiny, architecture):
    """FlauBERT keeps the parts of its blocks in separate lists, and Longformer pads its own input."""
    with pytest.raises(InputError, match="no plain stack"):
        tiny(architecture).activations(STORY)


_CHANGED = {"_reorder_linear_weight": lambda weight, _: weight, "_linear_pointwise": lambda x, w, *_: x @ w.T}


@pytest.mark.parametrize("operators", [{}, _CHANGED])
def test_a_torch_without_our_onednn_operators_gives_the_same(tiny, monkeypatch, request, operators):
    expected, square = tiny().surprisal(STORY), torch.eye(256)
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace(**operators))
    has_onednn.cache_clear()
    request.addfinalizer(has_onednn.cache_clear)
    np.testing.assert_allclose(LanguageModel(tiny().name).surprisal(STORY), expected, atol=1e-4)
    torch.testing.assert_close(linear(square, square, square[0]), square + square[0])


def test_positions_that_start_after_the_padding_shorten_the_context(tiny):
    assert tiny("roberta-prelayernorm").max_context == tiny("bert").max_context - 2
