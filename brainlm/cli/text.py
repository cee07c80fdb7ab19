"""`brainlm surprisal` and `brainlm extract`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from brainlm.cli import options as opt
from brainlm.cli.console import progress_bars, say, table_output

Text = Annotated[
    Path, Argument(metavar="TEXT", help="Plain text, a table with a word per row, or a transcript.")
]


def layout(
    word: opt.Word = None,
    by: opt.By = None,
    position: opt.Position = None,
    lines: Annotated[bool, opt.of_text("Each line of a plain text is a text of its own.", "--lines")] = False,
) -> None:
    """The fields of `TextSettings`."""


def _reading(
    context: opt.Context = None,
    leading_space: opt.LeadingSpace = False,
    whole_text: Annotated[
        bool | None,
        opt.of_model(
            "Whether a bidirectional model sees later words. By default it does unless the words are timed.",
            "--whole-text/--left-context",
        ),
    ] = None,
) -> None:
    """The fields of `WordSettings` that both commands have."""


@opt.including(layout, opt.one_model, _reading)
def surprisal(
    text: Text, out: opt.OutFile = None, boundary_correction: opt.BoundaryCorrection = True, **given: Any
) -> None:
    """Add each word's surprisal, and the entropy before it, in bits."""
    from brainlm.io.texts import TextSettings, read_texts
    from brainlm.study.text import WordSettings, surprisal_table, tell

    texts = read_texts(text, opt.settings_from(TextSettings, given))
    settings = opt.settings_from(WordSettings, given | {"boundary_correction": boundary_correction})
    with table_output(out) as write:
        lm = opt.load_model(given)
        with progress_bars() as progress:
            table = surprisal_table(texts, lm, settings, progress)
        write(table)
    tell(texts, lm, settings, say)


@opt.including(layout, opt.one_model, _reading)
def extract(
    text: Text,
    out: Annotated[Path, opt.out_option("The .npz file to write.", "FILE")],
    layers: opt.Layers = None,
    pooling: Annotated[str, Option(help="A word's last token, or the mean of its tokens.")] = "last",
    **given: Any,
) -> None:
    """Save each word's activations: `words`, and `layer_<k>` of shape (n_words, n_units)."""
    from brainlm.io.archive import write_arrays
    from brainlm.io.outputs import output_file
    from brainlm.io.texts import TextSettings, read_texts
    from brainlm.study.text import WordSettings, extract_activations, tell

    texts = read_texts(text, opt.settings_from(TextSettings, given))
    settings = opt.settings_from(WordSettings, given | {"layers": layers, "pooling": pooling})
    with output_file(out) as path, progress_bars() as progress:
        lm = opt.load_model(given)
        write_arrays(path, extract_activations(texts, lm, settings, progress))
    tell(texts, lm, settings, say)
