import subprocess
import sys

import numpy as np
import pytest

from brainlm.features.store import FeatureStore
from brainlm.io.cache import ArrayCache
from brainlm.lm.model import LanguageModel
from tests.commands import brainlm
from tests.tiny_models import CORPUS


@pytest.mark.parametrize(("n_texts", "most_files"), [(10, 36), (1300, 18)])
def test_stored_values_are_the_models_own_in_few_files(tiny_lm, tmp_path, n_texts, most_files):
    random = np.random.default_rng(0)
    texts = [random.choice(CORPUS.split(), n).tolist() for n in random.integers(2, 6, n_texts)]
    texts += [[], texts[0], ["the"]]
    expected = list(tiny_lm.analyse(texts, layers=[1], surprisal=True, context=8))
    FeatureStore(tiny_lm, tmp_path).values(texts, "surprisal", ["layer_1"], context=8)
    unloaded = LanguageModel(tiny_lm.name)
    for name in ("surprisal", "entropy", "layer_1"):
        stored = FeatureStore(unloaded, tmp_path).values(texts, name, context=8)
        assert [len(values) for values in stored] == [len(text) for text in texts]
        np.testing.assert_allclose(
            np.concatenate(stored), np.concatenate([each[name] for each in expected]), atol=1e-4
        )
    assert "_family" not in vars(unloaded)
    assert ArrayCache(tmp_path).size()[0] <= most_files


@pytest.mark.parametrize("command", ["surprisal", "extract"])
def test_a_cached_command_imports_no_heavy_library(tiny_folder, tmp_path, command):
    (tmp_path / "text.txt").write_text(CORPUS)
    arguments = [command, tmp_path / "text.txt", "-m", tiny_folder, "--device", "cpu", "-o", tmp_path / "out"]
    assert brainlm(*arguments) == 0
    again = [sys.executable, "-X", "importtime", "-m", "brainlm", *arguments]
    lines = subprocess.run(again, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert {"numpy", "torch", "transformers", "scipy", "sklearn", "matplotlib"} & imported == {"numpy"}
