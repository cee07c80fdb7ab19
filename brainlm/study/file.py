"""The study file. Its keys are the fields of the settings that the single commands use."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, TypeVar

from pydantic import Field

from brainlm.data.errors import InputError, unknown_choice
from brainlm.data.settings import Settings
from brainlm.io.files import read_text
from brainlm.study.data import DataSettings
from brainlm.study.model import ModelSettings

S = TypeVar("S", bound=Settings)
_Line = Annotated[str, Field(pattern=r"^[^\n\r]*$")]

# The module of each kind of analysis, which is imported only if a study has it. Each gives `SETTINGS`, the
# classes that its keys fill; `add_jobs(plan, analysis)`; and `summarise(summaries, analysis)`.
ANALYSES = {
    "encode": "brainlm.study.encode_jobs",
    "decode": "brainlm.study.decode_jobs",
    "reading-times": "brainlm.study.reading_jobs",
}
# Keys that hold a name unless a file of that name lies beside the study.
_NAMES_OR_PATHS = ("model", "atlas", "embedder")


class SlurmSettings(Settings):
    """Workers to start: `jobs` SLURM jobs of one worker each. The other keys are those of `SLURMCluster`."""

    jobs: int = Field(ge=1)
    cores: int = Field(ge=1)
    memory: _Line
    walltime: _Line = "04:00:00"
    queue: _Line | None = None
    account: _Line | None = None
    interface: Annotated[str, Field(pattern=r"^[\w.:-]+$")] | None = None
    job_extra_directives: tuple[_Line, ...] = ()


class _General(Settings):
    models: tuple[str, ...] = Field(default=(ModelSettings().model,), min_length=1)
    device: str | None = None
    dtype: str = "float32"
    seed: int = Field(default=0, ge=0)
    out: Path | None = None


@dataclass(frozen=True)
class Analysis:
    """One section of the file. `settings` are of the classes in its module's `SETTINGS`."""

    kind: str
    name: str
    settings: tuple[Any, ...]

    @property
    def module(self) -> ModuleType:
        return import_module(ANALYSES[self.kind])


@dataclass(frozen=True)
class Study:
    """A validated file, with absolute paths."""

    path: Path
    models: tuple[ModelSettings, ...]
    data: DataSettings | None
    analyses: tuple[Analysis, ...]
    seed: int
    out: Path | None
    slurm: SlurmSettings | None


def read_study(path: Path, **overrides: str | None) -> Study:
    """Paths in the file are relative to it. `overrides` replace its `device` and `dtype`."""
    try:
        content = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    sections = {name: content.pop(name) for name in ("data", "slurm", *ANALYSES) if name in content}
    _require_known(content, [*_General.model_fields, "data", "slurm", *ANALYSES], str(path))
    general = _settings(
        _General, content | {key: value for key, value in overrides.items() if value}, path, ""
    )
    shared = general.model_dump(include={"device", "dtype"})
    models = tuple(
        _settings(ModelSettings, {"model": name, **shared}, path, "")
        for name in dict.fromkeys(general.models)
    )

    analyses = []
    for kind in ANALYSES:
        tables = sections.get(kind, [])
        for table in tables if isinstance(tables, list) else [tables]:
            classes = import_module(ANALYSES[kind]).SETTINGS
            _require_known(
                table, ["name", *(key for each in classes for key in each.model_fields)], f"{path}, [{kind}]"
            )
            settings = tuple(_settings(each, table, path, kind) for each in classes)
            if kind == "encode":
                settings = (settings[0].seeded(general.seed),)
            analyses.append(Analysis(kind, str(table.get("name", "")) or kind, settings))
    names = [analysis.name.casefold() for analysis in analyses]
    if not names:
        raise InputError(
            f"{path} has no analysis. Add a section: {', '.join(f'[[{kind}]]' for kind in ANALYSES)}."
        )
    if len(set(names)) < len(names):
        raise InputError(
            f"{path}: two analyses are both called {max(names, key=names.count)!r}. Give each a name."
        )

    data = slurm = None
    if any(analysis.kind != "reading-times" for analysis in analyses):
        table = sections.get("data", {})
        _require_known(
            table, ["path", *(key for key in DataSettings.model_fields if key != "data")], f"{path}, [data]"
        )
        if "path" not in table:
            raise InputError(f'{path}: [data] needs path = "..." for a runs table or a dataset folder.')
        data = _settings(DataSettings, table | {"data": table["path"]}, path, "data")
    if "slurm" in sections:
        _require_known(sections["slurm"], list(SlurmSettings.model_fields), f"{path}, [slurm]")
        slurm = _settings(SlurmSettings, sections["slurm"], path, "slurm")
    return Study(path, models, data, tuple(analyses), general.seed, general.out, slurm)


def _require_known(table: object, keys: list[str], where: str) -> None:
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a section of keys and values, not {table!r}.")
    for key in table:
        if key not in keys:
            raise InputError(f"{where}: {unknown_choice('key', key, keys)}")


def _settings(kind: type[S], table: Mapping[str, Any], path: Path, section: str) -> S:
    try:
        settings = kind(**{key: value for key, value in table.items() if key in kind.model_fields})
    except InputError as error:
        raise InputError(f"{path}{section and f', [{section}]'}: {error}") from error
    folder, absolute = path.absolute().parent, dict[str, Any]()
    for key, value in settings:
        if isinstance(value, Path):
            absolute[key] = folder / value.expanduser()
        elif value and key in ("localiser", *_NAMES_OR_PATHS):
            beside = folder / Path(value).expanduser()
            # A localiser is always a path, though with {subject} in it no file has its name.
            if key == "localiser" or beside.exists():
                absolute[key] = str(beside)
    return settings.model_copy(update=absolute)
