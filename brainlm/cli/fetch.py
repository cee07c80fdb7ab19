"""`brainlm fetch`."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from brainlm.cli import options as opt
from brainlm.cli.console import progress_bars, say

fetch = Typer(help="Download a public data set, check it, and write it ready to use.", no_args_is_help=True)

Mirror = Annotated[
    str | None, Option(metavar="URL", help="A copy of the repository's files, to use in place of GitHub.")
]


@fetch.command()
def natural_stories(out: opt.OutFolder = Path("natural-stories"), mirror: Mirror = None) -> None:
    """Mean self-paced reading times for 10,256 words (1 MB; CC BY-NC-SA 4.0)."""
    from brainlm.study.fetch import fetch_natural_stories

    fetch_natural_stories(out, mirror=mirror, say=say)
    say(
        f"Next: brainlm reading-times {out / 'wordinfo_realigned.tsv'} --rt meanItemRT "
        f"--text {out / 'all_stories.tok'} -o results"
    )


@fetch.command()
def lebel_components(
    out: opt.OutFolder = Path("lebel-components"),
    subjects: Annotated[
        list[str] | None,
        Option(
            "--subject",
            metavar="<str>",
            help="UTS01, UTS02 or UTS03; may be repeated (default UTS01 and UTS03).",
        ),
    ] = None,
    stories: Annotated[
        list[str] | None, Option("--story", metavar="<str>", help="Only this story; may be repeated.")
    ] = None,
    mirror: Mirror = None,
) -> None:
    """Story-listening fMRI as 200 components, about 100 stories (55 MB a subject; MIT and CC0)."""
    from brainlm.study.fetch import fetch_lebel_components

    with progress_bars() as progress:
        fetch_lebel_components(out, subjects or (), stories or (), mirror=mirror, progress=progress, say=say)
    say(f"Runs table: {out / 'runs.tsv'}")
