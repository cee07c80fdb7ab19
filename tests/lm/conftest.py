import functools

import numpy as np
import pytest

from brainlm.lm.model import LanguageModel
from brainlm.study.training import train_model
from tests.tiny_models import CORPUS, tiny_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny(architecture, **options)` is a tiny LanguageModel, built once; its name is its folder."""

    @functools.cache
    def build(architecture="gpt2", **options):
        return LanguageModel(tiny_model(tmp_path_factory.mktemp(architecture), architecture, **options))

    return build


@pytest.fixture(scope="session")
def named(tiny, tmp_path_factory):
    """`named(kind)` is the name of a small model of any family."""

    @functools.cache
    def build(kind):
        prefix, _, rest = kind.partition(":")
        if rest:
            template = "{% for m in messages %}<|endoftext|>{{ m.role }}\n{{ m.content }}{% endfor %}"
            return f"{prefix}:{tiny(chat_template=template).name if prefix == 'chat' else build(rest)}"
        if kind in ("onehot", "random"):
            return kind
        path = tmp_path_factory.mktemp(kind)
        if kind in ("ngram", "lstm", "embeddings"):
            train_model(kind, [CORPUS.split()] * 3, path, n_units=8, epochs=2)
            return str(path)
        if kind == "glove":
            words = sorted(set(CORPUS.split()))
            rows = np.random.default_rng(0).normal(size=(len(words), 4)).astype(str)
            lines = [" ".join([word, *row]) for word, row in zip(words, rows, strict=True)]
            (path / "vectors.txt").write_text("\n".join(lines))
            return str(path / "vectors.txt")
        return tiny(kind).name

    return build


@pytest.fixture(scope="session")
def gpt2(real_data):
    return LanguageModel("openai-community/gpt2")
