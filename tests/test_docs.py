"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import glob
import re
import shlex
from pathlib import Path

import pytest
import typer

import brainlm
from brainlm.cli.main import app
from tests import commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, *languages):
    return re.findall(
        rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
    )


def command_lines(page):
    lines = (line for block in blocks(page, "sh", "bash") for line in block.replace("\\\n", " ").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("brainlm ")]


@each_page
def test_examples_on_the_sample_run(page, real_data, tmp_path, monkeypatch):
    """They download models, so they run only where the real data do."""
    for name in ("sample_data", "pipelines"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)
    for line in command_lines(page):
        if "sample_data" in " ".join(line) or "--dry-run" in line:
            expanded = [each for word in line for each in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
            assert commands.brainlm(*expanded) == 0, line
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)


@each_page
def test_commands_use_options_that_exist(page):
    for line in command_lines(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command, line = command.commands[line[0]], line[1:]
        known = {option for each in command.params for option in (*each.opts, *each.secondary_opts)}
        assert {word for word in line if word.startswith("-")} <= {*known, "--help"}


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                anchor
            )


def test_the_reference_has_every_command_and_public_name():
    reference = (ROOT / "docs/reference.md").read_text()
    for name in [*typer.main.get_command(app).commands, *brainlm.__all__]:
        assert re.search(rf"`{name}\b", reference), name
    assert all(getattr(brainlm, name) for name in brainlm.__all__)
