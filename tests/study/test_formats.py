"""Files saved in a released format open, whole, and give what they gave then. All are of simulated data."""

from pathlib import Path

import numpy as np
import pytest

from brainlm import LanguageModel, load_decoder, load_model, read_transcript
from brainlm.io.outputs import read_provenance
from tests.studies import subject

FOLDER = Path(__file__).with_name("format_1")


def test_format_1():
    lm, expected = LanguageModel(FOLDER / "lstm"), np.load(FOLDER / "expected.npz")
    told = read_transcript(FOLDER / "story.tsv")
    np.testing.assert_allclose(lm.surprisal(told.words), expected["surprisal"], atol=1e-4)
    np.testing.assert_allclose(
        load_model(FOLDER / "model.npz", lm).predict(told), expected["predicted"], atol=1e-4
    )
    decoder, [run] = load_decoder(FOLDER / "decoder.npz", lm), subject([expected["bold"]], [told]).runs
    assert decoder.score(told, run) == pytest.approx(float(expected["score"]), rel=1e-3)
    assert len(decoder.decode(run).words) == expected["n_words"]
    assert read_provenance(FOLDER / "lstm")["format"] == 1
