"""`brainlm train` and `brainlm probe`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from brainlm.cli import options as opt
from brainlm.cli.console import print_table, progress_bars, say, table_output
from brainlm.cli.text import layout

probe = Typer(help="Check a language model itself.", no_args_is_help=True)
Details = Annotated[Path | None, opt.out_option("Also write a row for each pair to this file.", "FILE")]


def _training(
    held_out: Annotated[
        float | None, Option(help="Share of the words, at the end, kept for the perplexity (default 0.1).")
    ] = None,
    min_count: Annotated[int | None, Option(help="Rarer words are unknown (default 2).")] = None,
    max_words: Annotated[int | None, Option(help="Largest vocabulary (default 20000).")] = None,
    order: Annotated[int | None, Option(help="n of the n-gram (default 3).")] = None,
    discount: Annotated[float | None, Option(help="Of the n-gram; by default from the counts.")] = None,
    n_units: Annotated[int | None, Option(help="Units a layer (default 256, and 64 for embeddings).")] = None,
    n_layers: Annotated[int | None, Option(help="Layers of the LSTM (default 2).")] = None,
    epochs: Annotated[int | None, Option(help="Passes over the texts (default 6; more if short).")] = None,
    device: opt.Device = None,
    seed: opt.Seed = 0,
) -> None:
    """The fields of `TrainingSettings`, and the device."""


@opt.including(layout, _training)
def train(
    kind: Annotated[str, Argument(metavar="KIND", help="ngram, lstm or embeddings.")],
    texts: Annotated[list[Path], Argument(metavar="TEXT", help="Plain texts, tables or transcripts.")],
    out: opt.OutFolder,
    **given: Any,
) -> None:
    """Train a word-level model on your own texts, for use with -m."""
    from brainlm.io.texts import TextSettings
    from brainlm.lm.training import TrainingSettings
    from brainlm.study.training import run_train, training_table

    columns = opt.settings_from(TextSettings, given)
    settings = opt.settings_from(TrainingSettings, given | {"kind": kind})
    with progress_bars() as progress:
        training = run_train(texts, columns, settings, out, given["device"], progress)
    print_table(training_table(training))
    say(f"Use it with -m {out}")


@probe.command()
@opt.including(opt.one_model)
def sentences(
    text: Annotated[Path, Argument(metavar="TEXT", help="Plain text with one sentence a line.")],
    out: opt.OutFile = None,
    **given: Any,
) -> None:
    """The log-probability of each sentence, in nats."""
    from brainlm.study.probes import score_sentences

    with table_output(out) as write:
        with progress_bars() as progress:
            table = score_sentences(text, opt.load_model(given), progress)
        write(table)


@probe.command()
@opt.including(opt.one_model)
def pairs(
    files: Annotated[
        list[Path], Argument(metavar="FILE", help="Tables or .jsonl with sentence_good and sentence_bad.")
    ],
    out: Details = None,
    **given: Any,
) -> None:
    """How often the model prefers the acceptable sentence of a minimal pair."""
    from brainlm.study.probes import score_pairs

    with table_output(out) as write, progress_bars() as progress:
        summary, details = score_pairs(files, opt.load_model(given), progress)
        if out:
            write(details)
    print_table(summary)


@probe.command()
@opt.including(opt.one_model)
def similarity(
    file: Annotated[Path, Argument(metavar="FILE", help="A table of two words and their human rating.")],
    out: Details = None,
    **given: Any,
) -> None:
    """How well the model's word embeddings agree with human similarity ratings."""
    from brainlm.study.probes import score_similarity

    with table_output(out) as write:
        summary, details = score_similarity(file, opt.load_model(given))
        if out:
            write(details)
    print_table(summary)


@probe.command()
@opt.including(opt.one_model)
def words(
    text: Annotated[str, Argument(metavar="TEXT", help='Such as "The cat sat on the" or "The _ sat down."')],
    out: opt.OutFile = None,
    top: Annotated[int, Option(min=1, help="How many to list.")] = 10,
    **given: Any,
) -> None:
    """The likeliest next words or, for a masked model, the likeliest words at an underscore."""
    from brainlm.study.probes import fill_gap

    with table_output(out) as write:
        write(fill_gap(text, opt.load_model(given), top))
