"""The record of what produced a result."""

import platform
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from brainlm.data.settings import Settings
from brainlm.io.cache import digest
from brainlm.io.outputs import checksum

if TYPE_CHECKING:
    from brainlm.lm.model import LanguageModel

_LIBRARIES = (
    "brainlm",
    "torch",
    "transformers",
    "numpy",
    "scipy",
    "pandas",
    "nilearn",
    "nibabel",
    "wordfreq",
    "scikit-learn",
    "HanTa",
)


@cache
def versions() -> dict[str, str]:
    """Those of Python and of the libraries that can change a number, and a digest of brainlm's own code."""
    package = Path(__file__).parents[1]
    files = sorted([*package.glob("*/*.py"), *package.glob("report/templates/*")])
    code = digest([checksum(path) for path in files])
    return {"python": platform.python_version(), "brainlm_code": code[:16]} | {
        name: version(name) for name in _LIBRARIES
    }


def provenance(
    settings: Iterable[Settings], models: Iterable["LanguageModel"], inputs: Iterable[Path | str], seed: int
) -> dict[str, Any]:
    """Versions, settings, model revisions, input checksums and the seed."""
    return {
        "versions": versions(),
        "settings": {
            key: value for group in settings for key, value in group.model_dump(mode="json").items()
        },
        "models": [{"name": lm.name, "revision": lm.revision} for lm in models],
        "inputs": {str(path): checksum(path) for path in dict.fromkeys(map(Path, inputs)) if path.is_file()},
        "seed": seed,
    }
