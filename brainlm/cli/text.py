"""`brainlm surprisal` and `brainlm extract`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from brainlm.cli import options as opt
from brainlm.cli.console import progress_bars, say, table_output
from brainlm.data.errors import InputError

_TEXT = "Text"
Text = Annotated[
    Path, Argument(metavar="TEXT", help="Plain text, a table with a word per row, or a transcript.")
]
Word = Annotated[str | None, Option(help="Column that holds the words.", rich_help_panel=_TEXT)]
By = Annotated[
    list[str] | None,
    Option(help="Columns that separate texts, such as item,condition.", rich_help_panel=_TEXT),
]
Position = Annotated[
    str | None, Option(help="Column of each word's position in its text.", rich_help_panel=_TEXT)
]
Lines = Annotated[
    bool, Option("--lines", help="Each line of a plain text is a text of its own.", rich_help_panel=_TEXT)
]
LeadingSpace = Annotated[bool, Option("--leading-space", help="Put a space before each text's first word.")]
WholeText = Annotated[
    bool | None,
    Option(
        "--whole-text/--left-context",
        help="Whether a bidirectional model sees later words. By default it does unless the words are timed.",
    ),
]


def columns(by: list[str] | None) -> list[str]:
    """The names in an option that may be repeated and may hold commas."""
    return opt.split_list(",".join(by or [])) or []


def surprisal(
    text: Text,
    out: opt.OutFile = None,
    word: Word = None,
    by: By = None,
    position: Position = None,
    lines: Lines = False,
    boundary_correction: Annotated[
        bool, Option(help="Count the probability that a word ends towards that word, not the next.")
    ] = True,
    leading_space: LeadingSpace = False,
    whole_text: WholeText = None,
    model: opt.Model = opt.DEFAULT_MODEL,
    context: opt.Context = None,
    device: opt.Device = None,
    dtype: opt.Dtype = "float32",
) -> None:
    """Add each word's surprisal, and the entropy before it, in bits."""
    given = dict(locals(), by=columns(by))
    from brainlm.io.texts import TextSettings, read_texts
    from brainlm.study.model import ModelSettings
    from brainlm.study.text import ReadingOptions, surprisal_table, tell

    texts = read_texts(text, opt.settings_from(TextSettings, given))
    options = opt.settings_from(ReadingOptions, given)
    with table_output(out) as write:
        lm = opt.settings_from(ModelSettings, given).load()
        with progress_bars() as progress:
            table = surprisal_table(texts, lm, options, progress)
        write(table)
    tell(texts, lm, options, say)


def extract(
    text: Text,
    out: Annotated[Path, Option("-o", "--out", help="The .npz file to write.")],
    word: Word = None,
    by: By = None,
    position: Position = None,
    lines: Lines = False,
    pooling: Annotated[str, Option(help="A word's last token, or the mean of its tokens.")] = "last",
    leading_space: LeadingSpace = False,
    whole_text: WholeText = None,
    model: opt.Model = opt.DEFAULT_MODEL,
    layers: opt.Layers = None,
    context: opt.Context = None,
    device: opt.Device = None,
    dtype: opt.Dtype = "float32",
) -> None:
    """Save each word's activations: `words`, and `layer_<k>` of shape (n_words, n_units)."""
    given = dict(locals(), by=columns(by))
    from brainlm.io.archive import write_arrays
    from brainlm.io.outputs import output_file
    from brainlm.io.texts import TextSettings, read_texts
    from brainlm.study.model import ModelSettings
    from brainlm.study.text import ReadingOptions, extract_activations, tell

    try:
        chosen = [int(layer) for layer in opt.split_list(layers) or []] or None
    except ValueError as error:
        raise InputError(f"--layers {layers!r}: give whole numbers with commas, such as 0,6,8.") from error
    texts = read_texts(text, opt.settings_from(TextSettings, given))
    options = opt.settings_from(ReadingOptions, given)
    with output_file(out) as path, progress_bars() as progress:
        lm = opt.settings_from(ModelSettings, given).load()
        write_arrays(path, extract_activations(texts, lm, chosen, options, progress))
    tell(texts, lm, options, say)
