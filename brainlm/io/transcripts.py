"""Transcripts: the words of a file, without markers, each with a time."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np

from brainlm.data.errors import InputError, unknown_choice
from brainlm.data.transcript import Transcript
from brainlm.io.aligners import Entries, read_entries
from brainlm.io.files import read_json, read_text
from brainlm.io.punctuation import punctuate

# Overlapping speech steps back by less than this, in seconds; a new section steps back by more.
RESTART = 2.0
# No experiment has so many seconds between most of its words; any has so many milliseconds.
SLOWEST_PACE = 40.0

# A pause, a noise or nothing, as aligners write them.
MARKER = re.compile(
    r"""|\#|sp|sil|spn|br|lg|ls|ns|SP|SIL|SPN|n/a|N/A
    |(?i:sentence[_ ](start|end))
    |[{(]*\{[^{}]*[})]?|\([^{}]*\}|\[[^\[\]]*\]
    |(?i:<(unk|oov|eps|/?s|sp|sil|silence|p:?|pause|usb|nib|\w*noise|laugh\w*|breath|cough|music)>)""",
    re.VERBOSE,
)


class Milliseconds(InputError):
    """A transcript's times are not in seconds."""


class WholeSentences(InputError):
    """A transcript times sentences, not words."""


def read_descriptions(
    path: str | Path, *, section: str | None = None, words: str | None = None
) -> Transcript:
    """Timed sentences, such as the descriptions of a film, with each one's words spread evenly over it.

    A sentence without an offset lasts until the next one.
    """
    entries, notes = _spoken(read_entries(Path(path), words))
    entries = _one_section(entries, section, path)
    onsets = entries.onsets
    gaps = np.diff(onsets)
    ends = np.append(onsets[1:], onsets[-1] + (np.median(gaps) if len(gaps) else 0))
    ends = np.where(entries.offsets > onsets, entries.offsets, ends)
    if (faulty := np.isnan(onsets) | (entries.offsets < onsets)).any():
        raise InputError(
            f"{path}, {entries.places[np.argmax(faulty)]}: the description has no onset, or ends before it "
            "begins. Give both in seconds."
        )
    sentences = [label.split() for label in entries.labels]
    edges = [
        np.linspace(first, last, len(own) + 1)
        for first, last, own in zip(onsets, ends, sentences, strict=True)
    ]
    return Transcript(
        [word for sentence in sentences for word in sentence],
        np.concatenate([each[:-1] for each in edges]),
        np.concatenate([each[1:] for each in edges]),
        source=str(path),
        notes=(*notes, f"{Path(path).name} times whole descriptions, whose words were spread evenly."),
    )


def read_transcript(
    path: str | Path, *, section: str | None = None, words: str | None = None, text: str | Path | None = None
) -> Transcript:
    """The timed words of a table, a TextGrid, or the JSON of Whisper, WhisperX or Gentle.

    Parameters
    ----------
    section : the part to read of a file whose onsets restart.
    words : the column or tier that holds the words, where its name does not say so.
    text : a file with the same words in real sentences, whose case and punctuation they take.
    """
    entries = read_entries(Path(path), words)
    entries, notes = _spoken(entries)
    if not np.isfinite(entries.onsets).any():
        raise InputError(f"{path} has no timed words. Give one word per row, with its onset in seconds.")
    _refuse_other_units(entries, path)
    entries = _one_section(entries, section, path)
    onsets, offsets, time_notes = _times(entries, path)
    name = f"{path}, section {section}" if section else str(path)
    transcript = Transcript(
        entries.labels.tolist(), onsets, offsets, entries.columns, name, (*notes, *time_notes)
    )
    if text is None:
        return transcript
    if Path(text).suffix.lower() == ".json":
        content = read_json(Path(text))
        return punctuate(transcript, str(content.get("transcript") or content.get("text")), str(text))
    return punctuate(transcript, read_text(text), str(text))


def _spoken(entries: Entries) -> tuple[Entries, list[str]]:
    """Without markers, and in lower case if the file is all capitals."""

    def without_markers(entries: Entries) -> Entries:
        return entries[np.array([not MARKER.fullmatch(label) for label in entries.labels], dtype=bool)]

    labels = [" ".join(unicodedata.normalize("NFC", label).split()) for label in entries.labels]
    spoken, notes = without_markers(replace(entries, labels=np.array(labels, object))), []
    cased = [label for label in spoken.labels if label.lower() != label.upper()]
    if sum(map(str.isupper, cased)) > 0.8 * len(cased):
        spoken = without_markers(replace(spoken, labels=np.array([w.lower() for w in spoken.labels], object)))
        notes.append("Words in capitals were put in lower case.")
    if len(spoken.labels) < len(entries.labels):
        notes.append("Pauses, noises and empty entries were not taken for words.")
    return spoken, notes


def _refuse_other_units(entries: Entries, path: str | Path) -> None:
    onsets = np.unique(entries.onsets[np.isfinite(entries.onsets)])
    durations = (entries.offsets - entries.onsets)[np.isfinite(entries.offsets - entries.onsets)]
    if np.mean([label.count(" ") > 1 for label in entries.labels]) > 0.5:
        raise WholeSentences(
            f"{path} times whole sentences ({entries.labels[0][:40]!r}), not words. Align it word by word, "
            "or name it under `events` for one response per sentence."
        )
    if len(onsets) > 1 and np.median(np.diff(onsets)) > SLOWEST_PACE:
        raise Milliseconds(
            f"{path}: the onsets seem to be in milliseconds, as the words would last {onsets[-1]:.0f} s. "
            "Divide the times by 1000."
        )
    if len(durations) and np.median(durations) > SLOWEST_PACE:
        raise Milliseconds(
            f"{path}: the offsets or durations seem to be in milliseconds, as a word would last "
            f"{np.median(durations):.0f} s. Divide them by 1000."
        )


def find_restarts(onsets: np.ndarray) -> np.ndarray:
    """(n_entries,) whether each onset lies well before the last one given."""
    timed = np.flatnonzero(np.isfinite(onsets))
    restarts = np.zeros(len(onsets), dtype=bool)
    restarts[timed[1:]] = np.diff(onsets[timed]) < -RESTART
    return restarts


def _one_section(entries: Entries, section: str | None, path: str | Path) -> Entries:
    sections = entries.sections
    if sections is None:
        sections = (1 + np.cumsum(find_restarts(entries.onsets))).astype(str)
    names = list(dict.fromkeys(sections.tolist()))
    if section is not None:
        if str(section) not in names:
            raise unknown_choice(f"section of {path}:", section, names)
        entries = entries[sections == str(section)]
    if (restarts := find_restarts(entries.onsets)).any():
        row = int(np.argmax(restarts))
        before = entries.onsets[:row][np.isfinite(entries.onsets[:row])][-1]
        remedy = "Put the words in the order in which they were heard."
        if section is None and 1 < len(names) <= max(2, len(restarts) / 5):
            remedy = f"Name one section ({', '.join(names[:20])}) under `section` in the runs table."
        raise InputError(
            f"{path}, {entries.places[row]}: the onsets restart, from {before:g} s to "
            f"{entries.onsets[row]:g} s. {remedy}"
        )
    return entries


def _times(entries: Entries, path: str | Path) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Onsets and offsets for every word, and notes on those that the file did not give."""
    onsets, untimed = entries.onsets.copy(), ~np.isfinite(entries.onsets)
    backward, endless = entries.offsets < onsets, ~untimed & ~np.isfinite(entries.offsets)
    for faulty, cause, remedy in (
        (untimed, "have no onset", "Align the transcript again."),
        (backward, "end before they begin", "If that column holds durations, call it `duration`."),
    ):
        if faulty.mean() > 0.5:
            raise InputError(
                f"{path}, from {entries.places[np.argmax(faulty)]}: {faulty.sum()} of {len(faulty)} words "
                f"{cause}. {remedy}"
            )
    offsets = np.where(backward | endless, onsets, entries.offsets)
    timed = np.flatnonzero(~untimed)
    pace = (offsets[timed[-1]] - onsets[timed[0]]) / (timed[-1] - timed[0] + 1)
    for first, stop in np.flatnonzero(np.diff(untimed, prepend=False, append=False)).reshape(-1, 2):
        n_words = stop - first
        end = onsets[stop] if stop < len(onsets) else offsets[first - 1] + n_words * pace
        begin = offsets[first - 1] if first else max(end - n_words * pace, 0.0)
        edges = np.linspace(min(begin, end), end, n_words + 1)
        onsets[first:stop], offsets[first:stop] = edges[:-1], edges[1:]
    notes = [
        f"{Path(path).name}: {faulty.sum()} of {len(faulty)} words {what}."
        for faulty, what in (
            (untimed, "had no times, and were placed between their neighbours"),
            (backward, "ended before they began, and were placed at their onset"),
            (endless, "had no offset, and were placed at their onset"),
        )
        if faulty.any()
    ]
    return onsets, offsets, notes
