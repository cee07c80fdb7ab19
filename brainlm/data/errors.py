"""The error that means "the input is at fault"."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the file, the place, the cause and the remedy."""


def unknown_choice(what: str, given: object, choices: Iterable[object]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one that is."""
    names = [str(choice) for choice in choices]
    nearest = difflib.get_close_matches(str(given), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return InputError(f"Unknown {what} {str(given)!r}.{hint} Choose from: {listed}.")
