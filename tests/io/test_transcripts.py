import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brainlm import InputError, Transcript, read_transcript
from brainlm.io.punctuation import punctuate

PHONES = [(0, 0.5, "sp"), (0.5, 1.0, "K"), (1.0, 2.0, "AE1")]
INTERVALS = [(0, 0.5, "sp"), (0.5, 1.0, "café"), (1.0, 1.25, ""), (1.25, 2.0, '""wow!""')]


def textgrid(layout, tiers=(("phones", PHONES), ("words", INTERVALS))):
    head = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
    if layout == "chronological":
        text = (
            f'"Praat chronological TextGrid text file"\n0 2   ! Time domain.\n{len(tiers) + 1}   ! Tiers.\n'
        )
        text += "".join(f'"IntervalTier" "{name}" 0 2\n' for name, _ in tiers) + '"TextTier" "bell" 0 2\n'
        rows = sorted((a, n, b, label) for n, (_, own) in enumerate(tiers, 1) for a, b, label in own)
        text += "".join(f'\n! tier:\n{n} {a} {b}\n"{label}"\n' for a, n, b, label in rows)
        return f'{text}{len(tiers) + 1} 1.9\n"ding"'
    if layout == "short":
        text = f"{head}0\n2\n<exists>\n{len(tiers)}"
        for name, rows in tiers:
            text += f'\n"IntervalTier"\n"{name}"\n0\n2\n{len(rows)}'
            text += "".join(f'\n{a}\n{b}\n"{label}"' for a, b, label in rows)
        return text
    text = f"{head}xmin = 0 \nxmax = 2 \ntiers? <exists> \nsize = {len(tiers)} \nitem []: \n"
    for n, (name, rows) in enumerate(tiers, 1):
        text += f'  item [{n}]:\n    class = "IntervalTier" \n    name = "{name}" \n'
        text += f"    xmin = 0 \n    xmax = 2 \n    intervals: size = {len(rows)} \n"
        for i, (a, b, label) in enumerate(rows, 1):
            text += f'    intervals [{i}]:\n      xmin = {a} \n      xmax = {b} \n      text = "{label}" \n'
    return text


@pytest.fixture
def read(tmp_path):
    def read(content, name="words.tsv", encoding="utf-8", **options):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_transcript(tmp_path / name, **options)

    return read


def table(*words):
    return "word\tonset\toffset\n" + "".join(f"{word}\t{n}\t{n + 0.5}\n" for n, word in enumerate(words))


@pytest.mark.parametrize(
    "words",
    [("null", "nan", "None", "NA", "true"), ('"Go', "away", 'now."', "he"), ("=SUM(A1)", "<script>", "a")],
)
def test_odd_words_stay_words(read, words):
    assert read(table(*words)).words == words


def test_a_spreadsheet_gives_the_clean_result(read):
    words = read(
        "\ufeffStory 1;;\r\n\r\nWords;Word Onset;Word Offset\r\na;0,0;0,5\r\n;;\r\nb;1,0;1,5\r\n", "a.csv"
    )
    assert (words.words, words.onsets.tolist(), words.offsets.tolist()) == (("a", "b"), [0, 1], [0.5, 1.5])


def test_a_row_of_totals_is_not_a_word(read):
    assert read(table("a", "b", "c") + "Total\t3\t4.5\n").words == ("a", "b", "c")
    assert read(table("a", "b", "c", "d", "Total")).words[-1] == "Total"


def test_markers_are_not_words(read):
    markers = ("sp", "sil", "#", "{BR}", "<unk>", "SENTENCE_START", "", "{LS)", "[noise]", "n/a")
    words = read(table("a", *markers, "spa"))
    assert (words.words, words.onsets.tolist()) == (("a", "spa"), [0, 11])


def test_capitals_give_the_words_of_the_lower_case_file(read):
    assert read(table("I", "WENT", "sp", "BR", "HOME")).words == read(table("i", "went", "br", "home")).words
    assert read(table("I", "saw", "NASA")).words == ("I", "saw", "NASA")


def test_bids_events_keep_their_other_columns(read):
    words = read(
        "onset\tduration\tword\tpitch\tpos\n1\t0.5\ta\tn/a\tDT\n2\t1\tn/a\t3\tx\n3\t0.25\tb\t2\tNN\n"
    )
    assert words.offsets.tolist() == [1.5, 3.25]
    np.testing.assert_array_equal(words.columns["pitch"], [np.nan, 2])
    assert words.columns["pos"].tolist() == ["DT", "NN"]


def test_the_column_of_words_can_be_named(read):
    events = "onset\tduration\ttrial_type\n1\t1\tcat\n2\t1\tdog\n"
    assert read(events, words="trial_type").words == ("cat", "dog")
    with pytest.raises(InputError, match="no column 'word'"):
        read(events)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("layout", ["long", "short", "chronological"])
def test_every_textgrid_gives_the_same_words(read, layout, encoding):
    words = read(textgrid(layout).replace("\n", "\r\n"), "a.TextGrid", encoding)
    assert words.words == ("café", '"wow!"')
    assert (words.onsets.tolist(), words.offsets.tolist()) == ([0.5, 1.25], [1, 2])


def test_one_of_two_speakers_tiers_must_be_named(read):
    text = textgrid("long", [("A - words", PHONES), ("B - words", INTERVALS)])
    assert read(text, "a.TextGrid", words="B - words").words[0] == "café"
    with pytest.raises(InputError, match="which interval tier"):
        read(text, "a.TextGrid")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (textgrid("short").rsplit("\n", 3)[0], "cut short"),
        (textgrid("long").rsplit("    intervals", 1)[0], "cut short"),
        (textgrid("long").replace("xmin = 0 ", "xmin = -0.5 "), "negative"),
        ("hello", "cannot be read as a TextGrid"),
    ],
    ids=["short", "long", "negative", "other"],
)
def test_damaged_textgrids_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "a.TextGrid")


ALIGNED = [
    {"word": " in", "start": 1.0, "end": 1.2},
    {"word": "2016"},
    {"word": "we", "start": 1.8, "end": 2.0},
]


@pytest.mark.parametrize(
    "content",
    [
        {"segments": [{"words": ALIGNED}], "word_segments": ALIGNED},
        {"segments": [{"words": ALIGNED[:1]}, {"text": " 2016", "words": []}, {"words": ALIGNED[2:]}]},
        {"words": [*ALIGNED, {"case": "not-found-in-transcript", "alignedWord": "um", "start": 2, "end": 3}]},
    ],
)
def test_an_untimed_word_is_placed_between_its_neighbours_and_counted(read, content):
    words = read(content, "a.json")
    assert words.words == ("in", "2016", "we")
    assert (words.onsets[1], words.offsets[1]) == (1.2, 1.8)
    assert any("1 of 3 words had no times" in note for note in words.notes)


@given(st.lists(st.booleans(), min_size=3, max_size=12).filter(lambda timed: np.mean(timed) >= 0.5))
def test_untimed_words_keep_their_order(tmp_path_factory, timed):
    path = tmp_path_factory.mktemp("words") / "a.tsv"
    rows = [f"w\t{n}\t{n + 0.5}" if has else "w\t\t" for n, has in enumerate(timed)]
    path.write_text("\n".join(["word\tonset\toffset", *rows]))
    words = read_transcript(path)
    assert (np.diff(np.column_stack([words.onsets, words.offsets]).ravel()) >= 0).all()
    assert words.onsets[timed].tolist() == np.flatnonzero(timed).tolist()


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ({"segments": [{"text": "Hello there.", "start": 0, "end": 2}]}, "a.json", "word timestamps"),
        ([1], "a.json", "JSON object"),
        ("word,onset\na,100\nb,420\nc,800\n", "a.csv", "milliseconds"),
        ("word,onset,duration\na,1,300\nb,2,250\n", "a.csv", "milliseconds"),
        ("word,onset,offset\na,1,0.3\nb,2,0.2\n", "a.csv", "end before they begin"),
        ("text,start\nIt was a dark night,1\nThe rain fell hard,5\n", "a.csv", "whole sentences"),
        ("word,onset\nsp,1\n", "a.csv", "no timed words"),
        ("word,onset\n", "a.csv", "no timed words"),
    ],
)
def test_what_is_not_words_in_seconds_is_refused(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_onsets_that_restart_need_a_section(read):
    text = "word,onset\na,1\nb,9\nc,1\nd,8\n"
    assert read(text, section="2").words == ("c", "d")
    with pytest.raises(InputError, match=r"line 4: the onsets restart, from 9 s to 1 s.*section"):
        read(text)


def spoken(text):
    onsets = np.arange(len(text.split()), dtype=float)
    return Transcript(text.split(), onsets, onsets + 0.5, {"n": onsets})


@pytest.mark.parametrize(
    ("heard", "written", "result"),
    [
        ("go away she said", 'Chapter 1\n\n"Go away," she said.', '"Go away," she said.'),
        ("it was um very cold", "It was very cold!", "It was um very cold!"),
        ("we met in twenty sixteen and left then", "We met in 2016, and left then.", None),
        ("a long bearded man would nt", "A long-bearded man wouldn’t.", "A long-bearded man wouldn’t."),
        ("flowers and , trees", "Flowers—and trees", "Flowers— and trees"),
        ("il dit oui", "Il dit : « Oui ! »", "Il dit : « Oui ! »"),
        ("我 六岁 的 时候", "我六岁的时候，", "我 六岁 的 时候，"),
    ],
)
def test_words_take_the_punctuation_of_the_text(heard, written, result):
    words = punctuate(spoken(heard), written, "text").words
    assert " ".join(words) == (result or "We met in twenty sixteen, and left then.")


def test_pieces_of_a_written_word_share_one_row():
    words = punctuate(spoken("i would nt go"), "I wouldn't go.", "text")
    assert (words.onsets.tolist(), words.offsets.tolist()) == ([0, 1, 3], [0.5, 2.5, 3.5])
    assert words.columns["n"].tolist() == [0, 1, 3]


def test_another_story_is_refused_as_the_text():
    with pytest.raises(InputError, match="only 1 of the 4 words"):
        punctuate(spoken("the cat sat down"), "The dog ran off.", "text")


def test_alice(real_data):
    words = read_transcript(real_data / "alice/annotations.tsv")
    assert len(words) == 2132 and "31 of 2132" in words.notes[0]
    assert (np.diff(words.onsets) >= 0).all() and (words.offsets >= words.onsets).all()
    assert words.columns["LogFreq"][0] == 8.65


def test_lebel_textgrids_hold_the_words_of_the_tables(real_data):
    paths = sorted((real_data / "lebel/textgrids").glob("*.TextGrid"))
    assert len(paths) == 10
    for path in paths:
        words, binned = (
            read_transcript(path),
            read_transcript(real_data / f"lebel/transcripts/{path.stem}.tsv"),
        )
        assert not [word for word in words.words if word != word.lower() or set(word) & set("{}_ ")]
        inside = (words.onsets >= 8) & (words.onsets < binned.offsets[-1])
        assert inside.sum() == pytest.approx(len(binned), rel=0.02)


@pytest.mark.parametrize(("section", "word"), [(1, "once"), (3, "fifth"), (9, "naïve")])
def test_le_petit_prince(real_data, section, word):
    grid = read_transcript(real_data / f"formats/lpp/lppEN_section{section}.TextGrid")
    rows = read_transcript(real_data / "formats/lpp/lppEN_word_information.csv", section=str(section))
    assert word in grid.words and not [word for word in grid.words if "\\" in word or word == "#"]
    assert len(grid) == pytest.approx(len(rows), rel=0.02)
    assert grid.offsets[-1] == pytest.approx(rows.offsets[-1], abs=0.01)


def test_real_aligner_output(real_data):
    whisper = read_transcript(real_data / "formats/whisperx/aligned_transcript.json")
    assert (len(whisper), whisper.words[0], whisper.onsets[0]) == (13, "This", 2.878)
    path = real_data / "formats/gentle/forced-harvard-sentences-list30.json"
    assert len(read_transcript(path)) == 86
    assert list(read_transcript(path, text=path).words) == json.loads(path.read_text())["transcript"].split()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("lpp/lppEN_word_information.csv", r"restart.*section \(1, 2, 3"),
        ("bids/sub-01_task-read_run-1_events.tsv", "milliseconds"),
        ("bids/sub-001_task-pieman_run-1_events.tsv", "one timed word per row"),
    ],
)
def test_real_files_that_are_refused(real_data, name, message):
    with pytest.raises(InputError, match=message):
        read_transcript(real_data / "formats" / name)
