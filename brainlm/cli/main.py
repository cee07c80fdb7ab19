"""The `brainlm` command. Command modules import nothing heavy until a command runs."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from brainlm.cli import datasets, decode, demo, encode, fetch, models, reading, simulate, study, text
from brainlm.data.errors import InputError

app = typer.Typer(
    help="Link language models to brain and behaviour.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(encode.encode)
app.command()(decode.decode)
app.command()(encode.compare)
app.command()(study.run)
app.command()(datasets.runs)
app.command()(datasets.check)
app.command()(reading.reading_times)
app.command()(simulate.simulate)
app.command()(text.surprisal)
app.command()(text.extract)
app.command()(models.train)
app.command()(study.cache)
app.add_typer(models.probe, name="probe")
app.add_typer(fetch.fetch, name="fetch")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("brainlm"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Runs a command and exits: with status 2 for bad input, and 1 if the system refused a read or write."""
    # Otherwise Python's last act is to search all of torch for garbage, which takes over half a second.
    atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="brainlm")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | FileNotFoundError | NotADirectoryError) else 1)
