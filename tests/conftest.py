import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets. Tests skip without it; with it, a missing file fails."""
    if "BRAINLM_TEST_DATA" not in os.environ:
        pytest.skip("BRAINLM_TEST_DATA does not name a folder of real data")
    return Path(os.environ["BRAINLM_TEST_DATA"])


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BRAINLM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    from tests.tiny_models import tiny_model

    return tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def tiny_lm(tiny_folder):
    from brainlm import LanguageModel

    return LanguageModel(tiny_folder)
