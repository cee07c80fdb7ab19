"""Describes pictures from the responses to them, and counts what the descriptions get right.

python pipelines/pictures.py [RUNS_TABLE]

By default it reads the simulated picture study. For your own, put your objects and attributes in KINDS.
"""

import sys
from itertools import pairwise

import numpy as np
import pandas as pd

import brainlm

KINDS = {
    "shape": {"circle", "square", "triangle", "cross", "star", "ring"},
    "colour": {"red", "blue", "green", "yellow", "purple", "black"},
}


def named(text):
    """The shapes and colours in a text, and each colour with the shape that follows it."""
    words = text.lower().replace(".", "").split()
    pairs = pairwise(words)
    objects = {(one, other) for one, other in pairs if one in KINDS["colour"] and other in KINDS["shape"]}
    return {kind: names & set(words) for kind, names in KINDS.items()} | {"colour with shape": objects}


data = sys.argv[1] if len(sys.argv) > 1 else brainlm.sample_folder() / "pictures"
subject = brainlm.load_subjects(data)[0]
decoder = brainlm.TrialDecoder("openai-community/gpt2").fit(subject)
decoded = decoder.decode(next(run for run in subject.runs if run.run.tested))
print(decoded.table.assign(true=decoded.trials.texts)[["decoded", "true"]].head(10).to_string(), "\n")

seen = set().union(*(named(text)["colour with shape"] for text in decoder.trained_.seen.texts))
truths, descriptions = (list(map(named, texts)) for texts in (decoded.trials.texts, decoded.table["decoded"]))
for each in (*truths, *descriptions):
    each["pair absent from training"] = each["colour with shape"] - seen
rows = {}
for kind in truths[0]:
    # Row i, column j: how many of picture i's items the description of response j names.
    hits = np.array([[len(truth[kind] & each[kind]) for each in descriptions] for truth in truths])
    total = sum(len(truth[kind]) for truth in truths)
    rows[kind] = total, hits.trace() / max(total, 1), hits.mean(axis=1).sum() / max(total, 1)
print(pd.DataFrame(rows.values(), rows, ["shown", "named", "with shuffled responses"]).round(2))
