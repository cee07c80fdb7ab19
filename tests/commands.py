"""Running the command line inside the test process."""

import pandas as pd
import pytest

from brainlm.cli.main import main


def brainlm(*arguments):
    """Runs a command and returns its exit status. Read what it printed with `capsys` or `capfd`."""
    with pytest.raises(SystemExit) as exit:
        main([str(argument) for argument in arguments])
    return exit.value.code or 0


def read_output(path):
    return pd.read_csv(path, sep="\t", keep_default_na=False, na_values=["n/a"], dtype={"subject": str})
