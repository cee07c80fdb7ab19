import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brainlm import InputError
from brainlm.io.tables import find_column, numbers, read_numeric_table, read_table


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "table.txt"
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.mark.parametrize("expected", [(), ("word", "onset")])
@pytest.mark.parametrize(
    "text",
    [
        "word\tonset\nnull\t0.5\nNA\t1.25\n",
        "word,onset\r\nnull,0.5\r\n\r\nNA,1.25\r\n,\r\n",
        "\ufeffWord; Onset \nnull;0,5\nNA;1,25",
        "My story;\n;\nword;onset\nnull;0,5\nNA;1,25\n",
        "My story\n\nword\tonset (s)\t\nnull\t0,5\t\nNA\t1,25\t\n",
        'word,onset\nnull,"0,5"\nNA,"1,25"\n',
        '"word"\t"onset"\n"null"\t0.5\n"NA"\t1.25\n',
        '"word" "onset"\n"null" 0.5\n"NA" 1.25\n',
        "word,onset\nnull,0.5\nword,onset\nNA,1.25\n",
    ],
)
def test_ordinary_variants_give_the_clean_table(saved, text, expected):
    table = read_table(saved(text), expected)
    assert table[find_column(table, "word")].tolist() == ["null", "NA"]
    assert numbers(table, find_column(table, "onset")).tolist() == [0.5, 1.25]


def test_row_names_of_r_do_not_shift_the_columns(saved):
    table = read_table(saved('"word"\t"onset"\n"1"\t"\\"Go"\t0.5\n"2"\t"on"\t1\n'), ["word", "onset"])
    assert table["word"].tolist() == ['"Go', "on"]


def test_utf16_and_workbooks_are_read_and_other_encodings_refused(saved, tmp_path):
    assert read_table(saved("word\tn\ncafé\t1\n", "utf-16"))["word"].tolist() == ["café"]
    pd.DataFrame({"word": ["NA"], "n": [1.5]}).to_excel(tmp_path / "a.xlsx", index=False, startrow=1)
    assert read_table(tmp_path / "a.xlsx").loc[3].tolist() == ["NA", "1.5"]
    with pytest.raises(InputError, match=r"line 2.*UTF-8"):
        read_table(saved("word\tn\ncafé\t1\n", "cp1252"))


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("words", [['"Go', "away", 'now."', "he"], ['"Go', "he"]])
def test_quotes_that_belong_to_words_are_kept(saved, words, separator):
    text = f"word{separator}n\n" + "".join(f"{word}{separator}1\n" for word in words)
    assert read_table(saved(text))["word"].tolist() == words


def test_a_quoted_word_in_a_plain_tsv_keeps_its_quotes(saved):
    assert read_table(saved('word\tn\n"Yes,"\t1\nhe\t2\n'))["word"].tolist() == ['"Yes,"', "he"]


@given(
    st.lists(st.text("ab\",;.'-=é", min_size=1, max_size=5), min_size=1, max_size=8),
    st.sampled_from("\t,;"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_what_pandas_writes_reads_back(tmp_path_factory, words, separator, quoting):
    path = tmp_path_factory.mktemp("tables") / "table.csv"
    pd.DataFrame({"word": words, "n": 1}).to_csv(path, sep=separator, quoting=quoting, index=False)
    assert read_table(path, ["word"])["word"].tolist() == words


def test_one_column_keeps_its_commas(saved):
    assert read_table(saved("word\nWell,\nno,\nsir,\n"), ["word"])["word"].tolist() == [
        "Well,",
        "no,",
        "sir,",
    ]
    table, _ = read_numeric_table(saved("level\n0,5\n1,25\n"))
    assert numbers(table, "level").tolist() == [0.5, 1.25]


def test_rows_are_indexed_by_line_and_missing_numbers_are_nan(saved):
    table = read_table(saved("a\tb\n\nx\tn/a\ny\t−2e1\nz\n"))
    assert table.index.tolist() == [3, 4, 5]
    np.testing.assert_array_equal(numbers(table, "b"), [np.nan, -20, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tb\nx\t1\ny\tfast\n", "line 3.*'fast' is not a number"),
        ("a\tb\nx\t345\ny\t1,234\n", "line 3.*thousands"),
        ("a;b\nx;345\ny;1.234\n", "line 3.*thousands"),
        ("a\tb\nx\t1.5\ny\t2.5\nz\t1,5\n", "line 4.*mixes"),
        ("a,b\nx,1\ny,1,5\nz,2\n", "line 3: 3 cells"),
        ("a\tb\tb\nx\t1\t2\n", "two columns are called 'b'"),
        ("a\tc\nx\t1\n", "no column 'b'. Its columns are: a, c"),
        ("\n\n", "no rows"),
    ],
)
def test_doubtful_tables_are_refused_with_the_place(saved, text, message):
    with pytest.raises(InputError, match=message):
        table = read_table(saved(text), ["a", "b"])
        numbers(table, find_column(table, "b"))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1.5\t2\n3.5\t4\n", None),
        ("  1.5e0   2\n  3.5   4\n", None),
        ("1,5;2\n3,5;4\n", None),
        ("Means, by region\nA,B\n1.5,2\n3.5,4\n", ["A", "B"]),
        (",A,B\n0,1.5,2\n1,3.5,4\n", ["A", "B"]),
        ("0,1\n1.5,2\n3.5,4\n", ["0", "1"]),
    ],
)
def test_a_numeric_table_keeps_its_first_row(saved, text, names):
    table, named = read_numeric_table(saved(text))
    assert (list(table) if named else None) == names
    assert [numbers(table, column).tolist() for column in table] == [[1.5, 3.5], [2, 4]]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("natural_stories/all_stories.tok", (10256, 3)),
        ("formats/lpp/lppEN_word_information.csv", (15376, 11)),
        ("formats/bids/sub-01_task-read_run-1_events.tsv", (622, 13)),
        ("wordsim353/wordsim353.tsv", (353, 3)),
    ],
)
def test_real_tables(real_data, name, shape):
    assert read_table(real_data / name).shape == shape


@pytest.mark.parametrize("row", ["#DIV/0!\t2.5", "about 3\t2.5", "(s)\t[mm]"])
def test_a_bad_first_row_is_never_taken_for_the_header(saved, row):
    table, _ = read_numeric_table(saved(f"A\tB\n{row}\n1.5\t2.5\n"))
    with pytest.raises(InputError, match="line 2, column 'A'"):
        numbers(table, "A")


@pytest.mark.parametrize("cells", ["1,004.5\n1,005", "1.004,5\n1.005", "1\xa0004,5\n1 005"])
def test_thousands_separators_are_read_where_they_are_certain(saved, cells):
    text = "b;a\n" + "".join(f"x;{cell}\n" for cell in cells.split("\n"))
    assert numbers(read_table(saved(text)), "a").tolist() == [1004.5, 1005]


def test_a_quoted_tsv_cell_may_span_lines(saved):
    table = read_table(saved('word\tremark\na\t"one\ntwo"\nb\tthree\n'))
    assert (table["word"].tolist(), table.index.tolist()) == (["a", "b"], [2, 4])


def test_a_commented_header_names_the_right_columns(tmp_path):
    values = np.arange(12).reshape(4, 3) / 2
    np.savetxt(tmp_path / "a.txt", values, header="IFG STG AG")
    table, named = read_numeric_table(tmp_path / "a.txt")
    assert named and list(table) == ["IFG", "STG", "AG"]
    np.testing.assert_array_equal(numbers(table, "AG"), values[:, 2])


def test_names_with_spaces_do_not_shift_columns_that_spaces_separate(saved):
    with pytest.raises(InputError, match="4 names, but the rows have 3"):
        read_numeric_table(saved("left IFG STG AG\n0.5 1.5 2.5\n1.5 0.5 3.5\n"))
