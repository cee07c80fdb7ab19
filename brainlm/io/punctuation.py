"""Gives timed words the case and punctuation that they have in a written text."""

import re
import unicodedata
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from brainlm.data.errors import InputError
from brainlm.data.transcript import Transcript

LEAST_MATCHED = 0.6

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_ATOM = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_OPENERS = "“‘«([¿¡「『《（"
# Marks up to the next word, with those that stand alone after them, as dashes and French quotes do.
_TRAILING = re.compile(rf"[^\w\s{_OPENERS}]*(?: [^\w\s{_OPENERS}]+(?= |$))*")
_LEADING = re.compile(rf"(?:[{_OPENERS}] ?)*[^\w\s]*$")


def punctuate(transcript: Transcript, text: str, source: str) -> Transcript:
    """The transcript with its words as `text` writes them.

    Words that the text lacks stay as they were, and words that were not spoken are not added. Pieces of one
    written word (``would``, ``nt``) become that word, with the other columns of the first.
    """
    text = " ".join(unicodedata.normalize("NFC", text).split())
    spans, endings = _locate(list(transcript.words), text)
    spoken = sum(bool(_ATOM.search(word)) for word in transcript.words)
    if len(spans) < LEAST_MATCHED * spoken:
        raise InputError(
            f"{source} holds only {len(spans)} of the {spoken} words of {transcript.source}, in order. "
            "Give the text of this transcript."
        )
    words: list[str] = []
    rows: list[list[int]] = []
    begun = used = 0  # Where the last word from the text begins, and ends with its punctuation.
    for row, word in enumerate(transcript.words):
        if row in spans:
            first, stop = spans[row]
            joined = row - 1 in spans and _is_one_word(text, spans[row - 1][1], first)
            if not joined:
                lead = _LEADING.search(text, max(used, first - 8), first)
                begun = lead.start() if lead else first
            used = stop + len(_marks_after(text, stop))
            word = text[begun:used]
            if joined:
                words[-1], rows[-1][1] = word, row
                continue
        elif not _ATOM.search(word):
            continue  # Bare punctuation, which the text supplies.
        elif row in endings and word[-1].isalnum():
            word += _marks_after(text, endings[row])
        words.append(word)
        rows.append([row, row])
    firsts, lasts = np.array(rows).T
    note = (
        f"{Path(source).name} gave case and punctuation to {len(spans)} of {spoken} words; "
        "any others were kept as spoken."
    )
    return Transcript(
        words,
        transcript.onsets[firsts],
        transcript.offsets[lasts],
        {name: values[firsts] for name, values in transcript.columns.items()},
        transcript.source,
        (*transcript.notes, note),
    )


def _marks_after(text: str, position: int) -> str:
    match = _TRAILING.match(text, position)
    return match[0] if match else ""


def _is_one_word(text: str, stop: int, first: int) -> bool:
    return text[stop:first] in ("", "'", "’", "-", ".") and not re.match(f"[{_UNSPACED}]", text[first])


def _locate(words: list[str], text: str) -> tuple[dict[int, tuple[int, int]], dict[int, int]]:
    """By word number: the span in `text` of each word found, and the end of what the text has instead."""
    heard = [(row, atom) for row, word in enumerate(words) for atom in _ATOM.findall(word)]
    written = list(_ATOM.finditer(text))
    ours, theirs = [atom.lower() for _, atom in heard], [match[0].lower() for match in written]
    letters: dict[int, list[int]] = {}
    lost, endings = set(), {}
    for _, i, i_end, j, j_end in SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
        rows = [row for row, atom in heard[i:i_end] for _ in atom]
        if "".join(ours[i:i_end]) == "".join(theirs[j:j_end]):
            positions = (position for match in written[j:j_end] for position in range(*match.span()))
            for row, position in zip(rows, positions, strict=False):
                letters.setdefault(row, []).append(position)
        elif rows:
            lost.update(rows)
            if j_end > j:
                endings[rows[-1]] = written[j_end - 1].end()
    spans = {row: (found[0], found[-1] + 1) for row, found in letters.items() if row not in lost}
    # A word whose parts were found far apart would take in all the text between them.
    return {row: span for row, span in spans.items() if span[1] - span[0] <= len(words[row]) + 3}, endings
