import pytest

from brainlm import TextDecoder
from tests.studies import listener


@pytest.fixture(scope="package")
def heard(tiny_lm):
    return listener(tiny_lm)


@pytest.fixture(scope="package")
def decoder(tiny_lm, heard):
    return TextDecoder(tiny_lm, layers=[1], context=24, beam=6).fit(heard)


@pytest.fixture(scope="package")
def decoded(decoder, heard):
    return decoder.decode(heard.runs[-1])
