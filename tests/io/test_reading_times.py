import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from brainlm import InputError
from brainlm.io.reading_times import TableSettings, arrange_times, read_reading_times

TRIALS = pd.DataFrame(
    [
        (reader, item, zone, word, 300 + 100 * number + 10 * item + zone)
        for number, reader in enumerate(["01", "1"])
        for item, words in {2: ['"Go', "away", 'now."'], 10: ["null", "NA", "true", "nan"]}.items()
        for zone, word in enumerate(words, 1)
    ],
    columns=["WorkerId", "item", "zone", "word", "RT"],
)
MEANS = TRIALS[:7].drop(columns="WorkerId")


def arranged(table, text=None, **options):
    return arrange_times(table, TableSettings(**{"rt": "RT"} | options), text)


def assert_same(one, other):
    assert one.words["word"].tolist() == other.words["word"].tolist()
    for name in ("texts", "word_of_trial", "participants", "times"):
        assert_array_equal(getattr(one, name), getattr(other, name))


def test_usual_names_are_found_and_stated():
    data = arranged(TRIALS.sample(frac=1, random_state=0))
    assert data.words["word"].tolist() == MEANS["word"].tolist()
    assert data.texts.tolist() == [0, 0, 0, 1, 1, 1, 1]
    assert data.times[:4].tolist() == [321, 421, 322, 422] and data.participants[:4].tolist() == [0, 1, 0, 1]
    assert all(
        part in " ".join(data.notes) for part in ("--by item", "--position zone", "--participant WorkerId")
    )


def test_any_names_and_several_columns_for_a_text():
    table = TRIALS.set_axis(["who", "list", "word", "form", "ms"], axis=1).assign(part="a")
    data = arranged(table, rt="ms", word="form", by=["part", "list"], position="word", participant="who")
    assert_same(data, arranged(TRIALS))


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv(index=False),
        lambda table: table.to_csv(),
        lambda table: table.to_csv(sep="\t", index=False, quoting=3),
        lambda table: (
            "\ufeffMy study\r\n\r\n" + table.astype({"RT": float}).to_csv(sep=";", decimal=",", index=False)
        ),
        lambda table: table.rename(columns=str.upper).to_csv(index=False),
        lambda table: table.assign(RT=table["RT"] / 1000).to_csv(index=False),
        lambda table: table.assign(zone=table["zone"] - 1).to_csv(index=False),
        lambda table: table.assign(zone=table["zone"] + 3 * (table["item"] == 10)).to_csv(index=False),
    ],
    ids=[
        "csv",
        "row names",
        "bare quotes",
        "spreadsheet",
        "capitals",
        "seconds",
        "from zero",
        "running count",
    ],
)
def test_files_as_people_save_them(save, tmp_path):
    (tmp_path / "times.csv").write_text(save(TRIALS), encoding="utf-8")
    assert_same(read_reading_times(tmp_path / "times.csv", TableSettings(rt="RT")), arranged(TRIALS))


def test_without_positions_the_rows_are_in_order():
    assert_same(arranged(MEANS.drop(columns="zone")), arranged(MEANS))


def test_the_word_list_fills_gaps_and_restores_punctuation():
    partial = TRIALS.query("zone != 2").assign(word=lambda table: table["word"].str.strip('".').str.lower())
    for table in (partial, partial.drop(columns="word")):
        data = arranged(table, MEANS.drop(columns="RT")[::-1])
        assert data.words["word"].tolist() == MEANS["word"].tolist()
        assert np.unique(data.word_of_trial).tolist() == [0, 2, 3, 5, 6]


def changed(row, **values):
    table = TRIALS.astype(object)
    table.loc[row, list(values)] = list(values.values())
    return table


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (pd.concat([TRIALS, TRIALS[1:2]]), {}, "two rows for WorkerId 01, item 2, zone 2"),
        (changed(8, word="home"), {}, "two different words.* item 2, zone 2"),
        (changed(8, word="home"), {"text": MEANS}, "two different words at item 2, zone 2"),
        (changed(8, zone=9), {"text": MEANS}, "no word at item 2, zone 9"),
        (TRIALS.query("zone != 2"), {}, "zone 2.*gap.*--text"),
        (TRIALS.query("zone != 1"), {}, "zone 1.*gap.*--text"),
        (TRIALS.query("zone != 1 or item == 2"), {}, "item 10, zone 1.*gap"),
        (TRIALS.rename(columns={"WorkerId": "who"}), {}, "two rows.*--participant"),
        (TRIALS.drop(columns="zone"), {}, "several rows for each word"),
        (pd.concat([MEANS] * 20)[["word", "RT"]], {}, "several rows for each word"),
        (TRIALS.assign(story=1), {}, "item, story could be meant.*--by"),
        (TRIALS.drop(columns="word"), {}, "--word"),
        (TRIALS, {"rt": "time"}, "no column 'time'"),
        (TRIALS[:0], {}, "no rows"),
        (changed(3, RT="slow"), {}, "line 3.*'slow'"),
        (changed(3, zone=1.5), {}, "line 3.*whole number"),
        (changed(3, word=np.nan), {}, "line 3.*empty"),
        (TRIALS.eval("RT = log(RT)"), {}, "no usual reading time"),
        (TRIALS.eval("RT = RT - 420"), {}, "residuals"),
        (TRIALS.assign(cloze=0.5), {"surprisal": ["cloze"]}, "-log2"),
        (TRIALS.assign(own=TRIALS["RT"]), {"surprisal": ["own"]}, "item 2, zone 1 has two values"),
        (TRIALS.assign(surprisal=3), {"predictors": ["surprisal"]}, "term of that name"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(InputError, match=message):
        arranged(table, **options)
