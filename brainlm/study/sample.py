"""The bundled sample, and how simulated data is recognised."""

from pathlib import Path

from brainlm.data.errors import InputError
from brainlm.io.files import read_json

TRUTH = "truth.json"


def sample_folder() -> Path:
    """The simulated sample: inside an installed package, and beside the package in a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "sample_data"
    return installed if installed.is_dir() else package.parent / "sample_data"


def is_simulated(data: Path) -> bool:
    """Whether `data`, a runs table or a folder, lies with the truth that `brainlm simulate` writes."""
    try:
        return read_json((data if data.is_dir() else data.parent) / TRUTH).get("simulated") is True
    except InputError:
        return False
