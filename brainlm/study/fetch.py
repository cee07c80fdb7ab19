"""Public data sets, downloaded and written as tables that the other commands read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError, unknown_choice
from brainlm.data.progress import Progress, silent
from brainlm.io.downloads import LEBEL_COMPONENTS, NATURAL_STORIES, PublicSet
from brainlm.io.outputs import output_folder, write_table, write_text
from brainlm.io.tables import read_table
from brainlm.study.provenance import provenance

_REALIGNED = (
    "The published word means (processed_wordinfo.tsv) are off by one word: the next word's surprisal "
    "predicts each time. wordinfo_realigned.tsv moves every time from zone z to z + 1. That direction is "
    "inferred from the pattern, and has not been compared with the authors' corrected trial-level file."
)
_COMPONENTS = (
    "Each .npy holds a subject's first 200 principal components of cortical BOLD, one row per volume. Words "
    "share their two-second bin equally, so their times are right to about a second."
)
# Row i of an original holds the words that begin 8 + 2i seconds in, and the volume centred on 11 + 2i.
_TR, _FIRST_BIN, _FIRST_VOLUME = 2.0, 8.0, 11.0
USUAL_SUBJECTS = ("UTS01", "UTS03")
_SMALL_STUDY = (
    "alternateithicatom avatar howtodraw legacy life naked odetostepfather souls undertheinfluence "
    "wheretheressmoke"
)


def fetch_natural_stories(
    out: Path, *, mirror: str | None = None, say: Callable[[str], None] = lambda message: None
) -> None:
    """Writes the word list and the mean reading times, as published and realigned."""
    with _folder(NATURAL_STORIES, _REALIGNED, out, ["all_stories.tok", "*wordinfo*.tsv"], say) as folder:
        for original in NATURAL_STORIES.download(list(NATURAL_STORIES.checksums), mirror):
            (folder / original.name).write_bytes(original.read_bytes())
        words, times = (read_table(folder / name) for name in ("all_stories.tok", "processed_wordinfo.tsv"))
        times = times.drop(columns="word").assign(zone=(times["zone"].astype(int) + 1).astype(str))
        write_table(folder / "wordinfo_realigned.tsv", words.merge(times, on=["zone", "item"]))


def fetch_lebel_components(
    out: Path,
    subjects: Sequence[str] = (),
    stories: Sequence[str] = (),
    *,
    mirror: str | None = None,
    progress: Progress = silent,
    say: Callable[[str], None] = lambda message: None,
) -> None:
    """Writes an array for each subject and story, the transcripts and runs tables. By default all stories."""
    originals = _chosen_originals(subjects or USUAL_SUBJECTS, stories)
    names = ["runs.tsv", "runs_small.tsv", "UTS*/*.npy", "transcripts/*.tsv"]
    with _folder(LEBEL_COMPONENTS, _COMPONENTS, out, names, say) as folder:
        runs = []
        written: dict[str, list[str]] = {}
        downloads = LEBEL_COMPONENTS.download(list(map(str, originals)), mirror)
        for original, download in zip(progress(originals, "Downloading"), downloads, strict=True):
            *_, subject, split, _ = original.parts
            story = original.stem
            # The one pickle that brainlm opens: its sum has just matched the one in this package.
            volumes = pd.read_pickle(download)
            bins = list(volumes.index)
            same_words = written.setdefault(story, bins) == bins
            bold = f"{subject}/{story}.npy"
            transcript = f"transcripts/{story if same_words else f'{story}_{subject}'}.tsv"
            for name in (bold, transcript):
                (folder / name).parent.mkdir(exist_ok=True)
            np.save(folder / bold, volumes.to_numpy().astype(np.float16, order="C"))
            write_table(folder / transcript, _timed_words(bins))
            runs.append((subject, story, bold, transcript, str(_TR), str(_FIRST_VOLUME), split))
        table = pd.DataFrame(runs, columns=["subject", "run", "bold", "transcript", "tr", "start", "split"])
        write_table(folder / "runs.tsv", table)
        if not stories:
            write_table(folder / "runs_small.tsv", table[table["run"].isin(_SMALL_STUDY.split())])


@contextmanager
def _folder(
    source: PublicSet, about: str, out: Path, names: list[str], say: Callable[[str], None]
) -> Iterator[Path]:
    """An output folder with the licence and citation, which are also shown before anything is fetched."""
    notice = f"{source.notice}\n{about}"
    record = provenance([], [], [], 0) | {"repository": source.repository, "commit": source.commit}
    with output_folder(out, f"fetch {source.name}", record, [*names, "SOURCE.txt"]) as folder:
        say(notice)
        write_text(folder / "SOURCE.txt", f"{notice}\n")
        yield folder


def _chosen_originals(subjects: Sequence[str], stories: Sequence[str]) -> list[PurePosixPath]:
    """Paths of the form ``data/decoding/<subject>/<split>/<story>.pkl``."""
    paths = list(map(PurePosixPath, LEBEL_COMPONENTS.checksums))
    for what, asked, known in (
        ("subject", subjects, {path.parts[2] for path in paths}),
        ("story", stories, {path.stem for path in paths}),
    ):
        for name in asked:
            if name not in known:
                raise unknown_choice(what, name, sorted(known))
    chosen = [path for path in paths if path.parts[2] in subjects and (not stories or path.stem in stories)]
    if not chosen:
        raise InputError(f"{', '.join(subjects)} did not hear {', '.join(stories)}. Choose another subject.")
    return chosen


def _timed_words(bins: Sequence[str]) -> pd.DataFrame:
    """Spreads each volume's words evenly over its bin, without markers such as {ig}."""
    rows: list[tuple[str, str, str]] = []
    for index, text in enumerate(bins):
        words = [word for word in text.split() if not word.startswith("{")]
        edges = [f"{edge:.3f}" for edge in _FIRST_BIN + _TR * (index + np.linspace(0, 1, len(words) + 1))]
        rows += zip(words, edges, edges[1:], strict=False)
    return pd.DataFrame(rows, columns=["word", "onset", "offset"])
