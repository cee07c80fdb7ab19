"""Public data sets, from pinned commits. No file is handed on until its SHA-256 sum matches."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from brainlm.data.errors import InputError
from brainlm.io.outputs import cache_folder

_CONNECTIONS = 4


@dataclass(frozen=True)
class PublicSet:
    """Files of a GitHub repository, whose sums are in ``checksums/<name>.txt``."""

    name: str
    repository: str
    commit: str
    licence: str
    citation: str

    @property
    def checksums(self) -> dict[str, str]:
        """SHA-256 sums by path in the repository."""
        listing = files("brainlm.io").joinpath(f"checksums/{self.name}.txt").read_text(encoding="utf-8")
        return dict(line.split() for line in listing.splitlines())

    @property
    def notice(self) -> str:
        return (
            f"Source:  https://github.com/{self.repository}, commit {self.commit}\n"
            f"Licence: {self.licence}\n"
            f"Cite:    {self.citation}"
        )

    def download(self, paths: Sequence[str], mirror: str | None = None) -> Iterator[Path]:
        """The checked files in order, from the cache if there. `mirror` stands for the repository."""
        import pooch

        root = mirror or f"https://raw.githubusercontent.com/{self.repository}/{self.commit}"
        if not root.startswith(("http://", "https://")):
            raise InputError(f"--mirror {root!r} is not a web address. Start it with https://.")
        root = root.rstrip("/") + "/"
        store = pooch.create(
            cache_folder() / "downloads" / self.name, root, registry=self.checksums, retry_if_failed=1
        )
        pooch.get_logger().setLevel("WARNING")

        def checked(path: str) -> Path:
            # pooch would make it only if it is absent, which threads race to find.
            (store.abspath / path).parent.mkdir(parents=True, exist_ok=True)
            try:
                return Path(store.fetch(path))
            except ValueError as error:
                raise InputError(
                    f"{root}{path} does not have the expected SHA-256 checksum, so it was deleted unopened. "
                    "Try again on another network, or with another --mirror."
                ) from error
            except OSError as error:
                raise OSError(
                    f"{root}{path} could not be downloaded ({error}). Run the command again: it keeps the "
                    "files that it has."
                ) from error

        # The files are small and many, so most of the time is spent waiting for an answer.
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            yield from pool.map(checked, paths)


NATURAL_STORIES = PublicSet(
    "natural-stories",
    "languageMIT/naturalstories",
    "4700daad696e942f5aba23c957a7423d0de66612",
    "CC BY-NC-SA 4.0 (credit the authors, no commercial use, share alike): "
    "https://creativecommons.org/licenses/by-nc-sa/4.0/",
    "Futrell, Gibson, Tily, Blank, Vishnevetsky, Piantadosi & Fedorenko (2021), "
    "Language Resources and Evaluation 55.",
)
LEBEL_COMPONENTS = PublicSet(
    "lebel-components",
    "microsoft/automated-brain-explanations",
    "5570c1bf49cb64149592e9a029852e4cf61ee38b",
    "the components, MIT (Copyright (c) 2023 Microsoft Research); the recordings (OpenNeuro ds003020), CC0.",
    "LeBel, Wagner, Jain et al. (2023), Scientific Data 10:555, and the repository for the components.",
)
