import pickle

import pandas as pd
import pytest

import brainlm


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": 1}, r"^layers cannot be 1: give a list, such as \[1\]\.$"),
        ({"features": "surprisal"}, r"such as \['surprisal'\]"),
        ({"layers": []}, "at least one"),
        ({"context": 1}, "context cannot be 1: it should be greater than or equal to 2"),
        ({"pooling": "max"}, "'mean' or 'last'"),
        ({"layer": [1]}, "Unknown setting 'layer'. Did you mean 'layers'"),
        ({"hrf": True, "delays": [2]}, r"^Give hrf or delays, not both\.$"),
    ],
)
def test_a_bad_setting_is_an_input_error_in_plain_words(tiny_lm, options, message):
    with pytest.raises(brainlm.InputError, match=message) as caught:
        brainlm.EncodingModel(tiny_lm, **options)
    assert isinstance(caught.value, ValueError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_every_way_in_raises_it(tiny_lm, tmp_path):
    for call in (
        lambda: brainlm.load_subjects(tmp_path, high_pass=-1),
        lambda: brainlm.fit_reading_times(pd.DataFrame(), "rt", spillover=99),
        lambda: brainlm.train_model("gpt", [["a"]], tmp_path / "model"),
        lambda: brainlm.TextDecoder(tiny_lm, beam=0),
    ):
        with pytest.raises(brainlm.InputError, match="cannot be"):
            call()
