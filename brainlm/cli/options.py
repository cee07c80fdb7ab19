"""Options that several commands share, so that each has one name and one meaning.

A command hands its parameters to `settings_from`, which gives each settings class those that it has a field
for. An option that is None or empty leaves the default of that class in force.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Option

if TYPE_CHECKING:
    from brainlm.data.settings import Settings

S = TypeVar("S", bound="Settings")

DEFAULT_MODEL = "openai-community/gpt2"
_MODEL, _DATA, _DESIGN = "Language model", "Recordings", "Design"

OutFolder = Annotated[Path, Option("-o", "--out", help="Folder for the results.")]
OutFile = Annotated[Path | None, Option("-o", "--out", help="File to write; by default standard output.")]
Seed = Annotated[int, Option(min=0, help="Seed of every random draw.")]

Model = Annotated[
    str,
    Option("-m", "--model", help="Hugging Face name, local folder or trained model.", rich_help_panel=_MODEL),
]
Models = Annotated[
    list[str] | None,
    Option("-m", "--model", help="A language model; repeat it to compare several.", rich_help_panel=_MODEL),
]
Device = Annotated[
    str | None,
    Option(help="cpu, cuda, cuda:1, ...; by default CUDA where there is one.", rich_help_panel=_MODEL),
]
Dtype = Annotated[str, Option(help="float32 or bfloat16, for the language model.", rich_help_panel=_MODEL)]
Context = Annotated[
    int | None,
    Option(
        help="Window in tokens; by default 96 for activations and the model's longest for surprisal.",
        rich_help_panel=_MODEL,
    ),
]
Layers = Annotated[
    str | None,
    Option(help="Layers, such as 0,6,8; 0 is the embedding layer. By default all.", rich_help_panel=_MODEL),
]
Language = Annotated[
    str | None,
    Option(help="Language of the text, for word frequencies (default en).", rich_help_panel=_MODEL),
]

Data = Annotated[Path, Argument(metavar="DATA", help="A runs table or a dataset folder.")]
Subjects = Annotated[
    list[str] | None, Option("--subject", help="Only this subject; may be repeated.", rich_help_panel=_DATA)
]
Atlas = Annotated[
    str | None,
    Option(help="Label image, folder of masks, or a name such as schaefer-200.", rich_help_panel=_DATA),
]
Labels = Annotated[
    Path | None, Option(help="Table of the atlas's regions: columns index and name.", rich_help_panel=_DATA)
]
Space = Annotated[
    str | None, Option(help="Output space of a BIDS folder, such as fsaverage5.", rich_help_panel=_DATA)
]
ConfoundStrategy = Annotated[
    str | None,
    Option(
        help="simple (the default for fMRIPrep's tables), scrubbing, compcor, motion, all or none.",
        rich_help_panel=_DATA,
    ),
]
Localiser = Annotated[
    str | None,
    Option(
        help="Map from another experiment that narrows each region; {subject} stands for each subject.",
        rich_help_panel=_DATA,
    ),
]
TopFraction = Annotated[
    float | None,
    Option(help="Share of each region that the localiser selects (default 0.1).", rich_help_panel=_DATA),
]
RegionMeans = Annotated[
    bool, Option("--region-means", help="Fit each region's mean, not each voxel.", rich_help_panel=_DATA)
]
Detrend = Annotated[bool, Option(help="Remove each run's linear trend.", rich_help_panel=_DATA)]
HighPass = Annotated[
    float | None,
    Option(
        help="Remove drift slower than this, in Hz (default 1/128, but 0 for decode, which keeps it).",
        rich_help_panel=_DATA,
    ),
]

Features = Annotated[
    str | None,
    Option(
        help="Features, such as activations,surprisal, or columns of your own (default activations).",
        rich_help_panel=_DESIGN,
    ),
]
Controls = Annotated[
    str | None,
    Option(help="More controls, beside word rate, length and frequency.", rich_help_panel=_DESIGN),
]
Pooling = Annotated[
    str | None,
    Option(
        help="For trials: last or mean over a text's words (default: chosen on training data).",
        rich_help_panel=_DESIGN,
    ),
]
Hrf = Annotated[
    bool, Option("--hrf", help="Use the canonical HRF in place of delays.", rich_help_panel=_DESIGN)
]
Delays = Annotated[
    str | None, Option(help="Delays in seconds (default about 2,4,6,8).", rich_help_panel=_DESIGN)
]

_MEANING = "Interpretation"
Analyses = Annotated[
    str | None,
    Option(help="Any of predictability,context,forecast,lens,heads,phrases.", rich_help_panel=_MEANING),
]
Predictor = Annotated[
    str | None,
    Option(
        help="What predictability gives the signed effect of (default surprisal).", rich_help_panel=_MEANING
    ),
]
Contexts = Annotated[
    str | None, Option(help="Windows that context tries (default 2,4,8,16,32,96).", rich_help_panel=_MEANING)
]
Distances = Annotated[
    str | None, Option(help="Words ahead that forecast tries (default 1,2,4,8,16).", rich_help_panel=_MEANING)
]
WordClasses = Annotated[
    str | None,
    Option(
        help="Column of parts of speech for syntax and semantics; by default a tagger's.",
        rich_help_panel=_MEANING,
    ),
]


def split_list(given: str | Sequence[str] | None) -> list[str] | None:
    """The items of an option that may be repeated and may hold commas."""
    if given is None:
        return None
    text = given if isinstance(given, str) else ",".join(given)
    return [item.strip() for item in text.split(",") if item.strip()]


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
