"""Options that several commands share, so that each has one name and one meaning.

A command hands its parameters to `settings_from`, which gives each settings class those that it has a field
for. An option that is None or empty leaves the default of that class in force.
"""

from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Option

if TYPE_CHECKING:
    from brainlm.data.settings import Settings
    from brainlm.encoding.settings import EncodingSettings
    from brainlm.lm.model import LanguageModel
    from brainlm.study.data import DataSettings
    from brainlm.study.model import ModelSettings

S = TypeVar("S", bound="Settings")
Command = Callable[..., None]
Items = list[str] | None

DEFAULT_MODEL = "openai-community/gpt2"


def panel(title: str) -> Callable[..., Any]:
    """Makes the options that --help shows under `title`, each from its help and any names of its own."""

    def option(help: str, *names: str, metavar: str | None = None) -> Any:
        return Option(*names, help=help, metavar=metavar, rich_help_panel=title)

    return option


of_model, of_text = panel("Language model"), panel("Text")
_of_data, _of_design = panel("Recordings"), panel("Design")


def out_option(help: str, metavar: str) -> Any:
    return Option("-o", "--out", help=help, metavar=metavar)


Data = Annotated[Path, Argument(metavar="DATA", help="A runs table or a dataset folder.")]
OutFolder = Annotated[Path, out_option("Folder for the results.", "DIR")]
OutFile = Annotated[Path | None, out_option("File to write (default: standard output).", "FILE")]
Seed = Annotated[int, Option(min=0, help="Seed of every random draw.")]

Model = Annotated[str, of_model("Hugging Face name, local folder or trained model.", "-m", "--model")]
Models = Annotated[
    Items,
    of_model(
        "Hugging Face name, local folder or trained model; may be repeated.", "-m", "--model", metavar="<str>"
    ),
]
Device = Annotated[str | None, of_model("cpu, cuda, cuda:1, ... (default: CUDA where there is one).")]
Dtype = Annotated[str, of_model("float32 or bfloat16, for the language model.")]
Context = Annotated[
    int | None, of_model("Window in tokens (default 96 for activations, the model's longest for surprisal).")
]
Layers = Annotated[Items, of_model("Such as 0,6,8; 0 is the embedding layer (default all).", metavar="LIST")]
Language = Annotated[str | None, of_model("Of the text, for word frequencies and the tagger (default en).")]

Word = Annotated[str | None, of_text("Column of the words (default: found by name).", metavar="COL")]
By = Annotated[
    Items,
    of_text("Columns that separate texts, such as item,condition (default: found by name).", metavar="LIST"),
]
Position = Annotated[
    str | None, of_text("Column of each word's place in its text (default: found by name).", metavar="COL")
]
LeadingSpace = Annotated[bool, of_text("Put a space before each text's first word.", "--leading-space")]
BoundaryCorrection = Annotated[
    bool, of_text("Count the probability that a word ends towards that word, not the next.")
]

Space = Annotated[str | None, _of_data("Output space of a BIDS folder, such as fsaverage5.")]


def including(*groups: Command) -> Callable[[Command], Command]:
    """Gives a command the parameters of `groups` as options too. It receives them as its ``**`` argument."""

    def decorate(command: Command) -> Command:
        parameters = [
            each.replace(kind=Parameter.KEYWORD_ONLY)
            for function in (command, *groups)
            for each in signature(function).parameters.values()
            if each.kind is not Parameter.VAR_KEYWORD
        ]
        vars(command)["__signature__"] = Signature(parameters)
        return command

    return decorate


def one_model(model: Model = DEFAULT_MODEL, device: Device = None, dtype: Dtype = "float32") -> None:
    """The fields of `ModelSettings`."""


def running(device: Device = None, dtype: Dtype = "float32", seed: Seed = 0) -> None:
    """Where and how the work runs."""


def recordings(
    subjects: Annotated[
        Items, _of_data("Only this subject; may be repeated.", "--subject", metavar="<str>")
    ] = None,
    space: Space = None,
    atlas: Annotated[
        str | None, _of_data("Label image, folder of masks, or a name such as schaefer-200.")
    ] = None,
    labels: Annotated[
        Path | None, _of_data("Table of the atlas's regions: columns index and name.", metavar="FILE")
    ] = None,
    localiser: Annotated[
        str | None,
        _of_data(
            "Map from another experiment that narrows each region; {subject} stands for each subject.",
            metavar="FILE",
        ),
    ] = None,
    top_fraction: Annotated[
        float | None, _of_data("Share of each region that the localiser selects (default 0.1).")
    ] = None,
    region_means: Annotated[
        bool, _of_data("Fit each region's mean, not each voxel.", "--region-means")
    ] = False,
    confound_strategy: Annotated[
        str | None,
        _of_data("simple, scrubbing, compcor, motion, all or none (default simple for fMRIPrep, else all)."),
    ] = None,
    detrend: Annotated[bool, _of_data("Remove each run's linear trend.")] = True,
    high_pass: Annotated[
        float | None, _of_data("Remove drift slower than this, in Hz (default 1/128, but 0 for decode).")
    ] = None,
) -> None:
    """The fields of `DataSettings`."""


def design(
    layers: Layers = None,
    context: Context = None,
    language: Language = None,
    pooling: Annotated[
        str | None,
        _of_design("For trials: last or mean over a text's words (default: chosen on training data)."),
    ] = None,
    hrf: Annotated[bool, _of_design("Use the canonical HRF in place of delays.", "--hrf")] = False,
    delays: Annotated[Items, _of_design("In seconds (default about 2,4,6,8).", metavar="LIST")] = None,
) -> None:
    """The fields of `EncodingSettings` that every fit has."""


def predictors(
    features: Annotated[
        Items,
        _of_design(
            "Such as activations,surprisal, or columns of your own (default activations).", metavar="LIST"
        ),
    ] = None,
    controls: Annotated[
        Items, _of_design("More controls, beside word rate, length and frequency.", metavar="LIST")
    ] = None,
    word_classes: Annotated[
        str | None,
        _of_design("Parts of speech for syntax and semantics (default: a tagger's).", metavar="COL"),
    ] = None,
) -> None:
    """The fields of `EncodingSettings` that choose what is fitted."""


def split_list(given: Sequence[str] | None) -> list[str]:
    """The items of an option that may be repeated and may hold commas."""
    return [item.strip() for item in ",".join(given or ()).split(",") if item.strip()]


def settings_from(kind: type[S], parameters: Mapping[str, Any]) -> S:
    """Builds settings from a command's parameters. Lists are split at commas, but for those of labels."""
    from brainlm.data.settings import BadSetting

    given = {}
    for name, field in kind.model_fields.items():
        value = parameters.get(name)
        if value is not None and value != []:
            listed = "tuple" in str(field.annotation) and name not in ("subjects", "runs")
            given[name] = split_list(value) if listed else value
    try:
        return kind(**given)
    except BadSetting as error:
        raise BadSetting(f"--{error.name.replace('_', '-')}", error.value, error.cause) from error


def load_model(parameters: Mapping[str, Any]) -> "LanguageModel":
    """The model that the options of `one_model` name."""
    return models_from([parameters["model"]], parameters)[0].load()


def models_from(names: Sequence[str], parameters: Mapping[str, Any]) -> list["ModelSettings"]:
    """The settings of each named model."""
    from brainlm.study.model import ModelSettings

    return [settings_from(ModelSettings, {**parameters, "model": name}) for name in names]


def fit_settings(
    data: Path, names: Sequence[str], parameters: Mapping[str, Any]
) -> tuple["DataSettings", list["ModelSettings"], "EncodingSettings"]:
    """The settings of a command that fits the named models to DATA."""
    from brainlm.encoding.settings import EncodingSettings
    from brainlm.study.data import DataSettings

    recorded = settings_from(DataSettings, {**parameters, "data": data})
    return recorded, models_from(names, parameters), settings_from(EncodingSettings, parameters)
