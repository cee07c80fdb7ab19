"""`brainlm surprisal` and `brainlm extract`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from brainlm.cli import options as opt
from brainlm.cli.console import progress_bars, say, table_output
from brainlm.data.errors import InputError

Text = Annotated[
    Path, Argument(metavar="TEXT", help="Plain text, a table with a word per row, or a transcript.")
]
Lines = Annotated[bool, opt.of_text("Each line of a plain text is a text of its own.", "--lines")]
WholeText = Annotated[
    bool | None,
    Option(
        "--whole-text/--left-context",
        help="Whether a bidirectional model sees later words. By default it does unless the words are timed.",
    ),
]


def surprisal(
    text: Text,
    out: opt.OutFile = None,
    word: opt.Word = None,
    by: opt.By = None,
    position: opt.Position = None,
    lines: Lines = False,
    boundary_correction: opt.BoundaryCorrection = True,
    leading_space: opt.LeadingSpace = False,
    whole_text: WholeText = None,
    model: opt.Model = opt.DEFAULT_MODEL,
    context: opt.Context = None,
    device: opt.Device = None,
    dtype: opt.Dtype = "float32",
) -> None:
    """Add each word's surprisal, and the entropy before it, in bits."""
    given = dict(locals())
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
    out: Annotated[Path, opt.out_option("The .npz file to write.", "FILE")],
    word: opt.Word = None,
    by: opt.By = None,
    position: opt.Position = None,
    lines: Lines = False,
    pooling: Annotated[str, Option(help="A word's last token, or the mean of its tokens.")] = "last",
    leading_space: opt.LeadingSpace = False,
    whole_text: WholeText = None,
    model: opt.Model = opt.DEFAULT_MODEL,
    layers: opt.Layers = None,
    context: opt.Context = None,
    device: opt.Device = None,
    dtype: opt.Dtype = "float32",
) -> None:
    """Save each word's activations: `words`, and `layer_<k>` of shape (n_words, n_units)."""
    given = dict(locals())
    from brainlm.io.archive import write_arrays
    from brainlm.io.outputs import output_file
    from brainlm.io.texts import TextSettings, read_texts
    from brainlm.study.model import ModelSettings
    from brainlm.study.text import ReadingOptions, extract_activations, tell

    try:
        chosen = [int(layer) for layer in opt.split_list(layers)] or None
    except ValueError as error:
        raise InputError(
            f"--layers {','.join(layers or ())!r}: give whole numbers with commas, such as 0,6,8."
        ) from error
    texts = read_texts(text, opt.settings_from(TextSettings, given))
    options = opt.settings_from(ReadingOptions, given)
    with output_file(out) as path, progress_bars() as progress:
        lm = opt.settings_from(ModelSettings, given).load()
        write_arrays(path, extract_activations(texts, lm, chosen, options, progress))
    tell(texts, lm, options, say)
