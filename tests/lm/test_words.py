import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brainlm.lm.windows import Windows
from brainlm.lm.words import usual_case, write


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("I do n't know , he 's here .", "I don't know, he's here."),
        ("I ll go and it s late", "I'll go and it's late"),
        ("a t shirt in the u s", "a t shirt in the u s"),
        ('he said " go " ( twice ) - or not', 'he said "go" (twice) - or not'),
        ("我 喜欢 猫 。", "我喜欢猫。"),
        ("나는 고양이를", "나는 고양이를"),
    ],
)
def test_words_are_joined_as_they_would_be_written(words, text):
    assert write(words.split()).text == text


@pytest.mark.parametrize("text", ["I", "NASA", "I saw NASA", "A I", "NASA 1969 ."])
def test_a_lone_capital_or_acronym_stays(text):
    assert usual_case(text.split()) == text.split()


PIECES = [
    "the",
    "cat",
    "do",
    "n't",
    ".",
    ")",
    '"',
    "(",
    "-",
    "café",
    "🙂",
    "我",
    "喜欢",
    "symbolised",
    "<|endoftext|>",
]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12))
def test_every_word_has_tokens_and_together_they_spell_the_text_once(tiny, words):
    tokenizer = tiny()._family.tokenizer
    tokens = tokenizer.texts([words])[0]
    assert len(tokens.edges) == len(words) + 1
    assert (np.diff(tokens.edges) > 0).all()
    assert tokenizer.pretrained.decode(tokens.ids, clean_up_tokenization_spaces=False) == write(words).text
    assert tokenizer.end not in tokens.ids


def test_a_token_that_covers_two_words_is_cut(tiny):
    tokenizer = tiny()._family.tokenizer
    assert len(tokenizer.strings([")."])[0]) == 1
    tokens = tokenizer.texts([["say", ")", ".", "the"]])[0]
    spelled = [tokenizer.pretrained.decode(part) for part in np.split(tokens.ids, tokens.edges[1:-1])]
    assert spelled == ["say", ")", ".", " the"]


@given(st.integers(2, 300), st.booleans(), st.integers(0, 700))
def test_each_token_is_read_once_in_the_first_window_that_holds_it(context, has_bos, n_tokens):
    windows = Windows.of(context, has_bos)
    read = [(token, start) for start, first, stop in windows.cover(n_tokens) for token in range(first, stop)]
    starts = range(0, n_tokens, windows.stride)
    assert read == [(t, next(s for s in starts if t < s + context - has_bos)) for t in range(n_tokens)]


def test_the_default_windows():
    assert Windows.of(1024) == Windows(1023, 512)
    contexts = [2 + token - Windows.of(96).start(token) for token in range(95, 500)]
    assert (min(contexts), max(contexts)) == (33, 96)
