"""The base of every group of settings."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from brainlm.data.errors import InputError, unknown_choice


class BadSetting(InputError):
    """A value that one setting cannot take. A caller that spells settings another way can reword it."""

    def __init__(self, name: str, value: object, cause: str) -> None:
        super().__init__(name, value, cause)
        self.name, self.value, self.cause = name, value, cause

    def __str__(self) -> str:
        return f"{self.name} cannot be {self.value!r}: {self.cause}"


class Settings(BaseModel):
    """Validated, immutable and storable as JSON. A bad value or an unknown key raises `InputError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise _plain(error.errors()[0], list(type(self).model_fields)) from None


def _plain(problem: Any, names: list[str]) -> InputError:
    cause = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return InputError(cause)
    name, kind = problem["loc"][0], problem["type"]
    if kind == "extra_forbidden":
        return unknown_choice("setting", name, names)
    if kind == "missing":
        return InputError(f"The setting {name} is missing. Give it a value.")
    causes = {
        "tuple_type": f"give a list, such as [{problem['input']!r}]",
        "too_short": "give at least one value",
        "int_parsing": "it should be an integer",
        "float_parsing": "it should be a number",
    }
    cause = causes.get(kind, cause.replace("Input should", "it should"))
    return BadSetting(name, problem["input"], f"{cause.removesuffix('.')}.")
