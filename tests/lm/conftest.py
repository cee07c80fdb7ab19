import functools

import pytest

from brainlm.lm.model import LanguageModel
from tests.tiny_models import tiny_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny(architecture, **options)` is a tiny LanguageModel, built once; its name is its folder."""

    @functools.cache
    def build(architecture="gpt2", **options):
        return LanguageModel(tiny_model(tmp_path_factory.mktemp(architecture), architecture, **options))

    return build


@pytest.fixture(scope="session")
def gpt2(real_data):
    return LanguageModel("openai-community/gpt2")
