"""An option means the same in every command."""

from collections import defaultdict

import pytest
import typer

from brainlm.cli.main import app
from brainlm.study import encode
from tests.commands import brainlm


def commands(group):
    for command in group.commands.values():
        yield from commands(command) if hasattr(command, "commands") else [command]


def test_an_option_has_one_help_text_and_one_short_flag():
    helps, spellings = defaultdict(set), defaultdict(set)
    for command in commands(typer.main.get_command(app)):
        for each in command.params:
            assert each.help, (command.name, each.name)
            if (name := max(each.opts, key=len)).startswith("--"):
                helps[name].add(each.help)
                spellings[name].add(frozenset(each.opts))
    assert all(len(own) == 1 for own in spellings.values())
    # These say what the command writes, how many it takes, or what it falls back on.
    particular = {"--out", "--model", "--subject", "--pooling", "--dtype"}
    assert {name for name, own in helps.items() if len(own) > 1} <= particular


@pytest.mark.parametrize(
    "options",
    [["--layers", "0, 2", "--features", "a,b"], ["--layers=0", "--layers=2", "--features=a", "--features=b"]],
)
def test_a_list_takes_commas_or_repeats_but_a_label_keeps_its_comma(monkeypatch, options):
    calls = []
    monkeypatch.setattr(encode, "run_encode", lambda *given, seed, **_: calls.append((*given, seed)))
    assert brainlm("encode", "runs.tsv", "-o", "out", "--subject", "x,y", "--seed", 3, *options) == 0
    [(data, _, settings, _, seed)] = calls
    assert (data.subjects, settings.layers, settings.features, seed) == (("x,y",), (0, 2), ("a", "b"), 3)


def test_a_bad_value_is_refused_under_the_options_name(capsys):
    assert brainlm("check", "runs.tsv", "--top-fraction", 2) == 2
    assert "--top-fraction cannot be 2.0: it should be less than or equal to 1." in capsys.readouterr().err
