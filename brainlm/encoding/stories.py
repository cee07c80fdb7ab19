"""Which transcripts tell the same story, whatever their files, case or punctuation."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from brainlm.data.transcript import Transcript
from brainlm.data.words import bare_word

# Two texts are one story if the shorter shares over half of its phrases of this many words. That also
# catches an excerpt, and a second transcription with a few differences.
_PHRASE = 10


def _phrases(words: Sequence[str]) -> dict[tuple[str, ...], int]:
    """Each phrase, with the position at which it last begins."""
    positions = [position for position, word in enumerate(words) if bare_word(word)]
    bare = [bare_word(words[position]) for position in positions]
    return {tuple(bare[k : k + _PHRASE]): positions[k] for k in range(len(bare) - _PHRASE + 1)} or {
        tuple(bare): 0
    }


def story_labels(texts: Sequence[Sequence[str]]) -> np.ndarray:
    """(n_texts,) story numbers, counted in order of first appearance."""
    numbers: dict[tuple[str, ...], int] = {}
    distinct = {text: index for index, text in enumerate(dict.fromkeys(map(tuple, texts)))}
    rows = [[numbers.setdefault(phrase, len(numbers)) for phrase in _phrases(text)] for text in distinct]
    counts = np.array([len(row) for row in rows])
    holds = sparse.csr_array((np.ones(counts.sum()), np.concatenate(rows), np.append(0, counts.cumsum())))
    shared = (holds @ holds.T).tocoo()
    shared.data = shared.data > np.minimum(counts[shared.row], counts[shared.col]) / 2
    shared.eliminate_zeros()
    return connected_components(shared, directed=False)[1][[distinct[tuple(text)] for text in texts]]


def clock_differences(transcript: Transcript, reference: Transcript) -> np.ndarray:
    """For each phrase that two tellings of a story share, the seconds by which `reference` has it later."""
    if transcript is reference:
        return np.zeros(1)
    own, other = _phrases(transcript.words), _phrases(reference.words)
    pairs = [(other[phrase], position) for phrase, position in own.items() if phrase in other] or [(0, 0)]
    there, here = np.array(pairs).T
    return reference.onsets[there] - transcript.onsets[here]
