"""``python -m tests.benchmarks._command_inputs FOLDER SIZE`` writes simulated inputs for every command."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from brainlm import sample_folder
from brainlm.io.confounds import MOTION
from brainlm.io.outputs import checksum
from tests.reading_tables import trials
from tests.recordings import noise, save_table, save_volume
from tests.studies import response, story, write_runs

TEXT = " ".join(path.read_text() for path in sorted(sample_folder().glob("stories/*.txt")))
WORDS = [word.lower() for word in TEXT.split() if word.isalpha()]


def write_listening(folder, size):
    """`size` × 4 stories of two minutes, in 1,000 targets. Every fourth is a test story."""
    stories = [story(k, 60, WORDS) for k in range(4 * size)]
    bolds = [
        response(told, np.ones(len(told)), 60) + noise(60, 1000, seed=k) for k, told in enumerate(stories)
    ]
    table = pd.read_csv(write_runs(folder, bolds, stories), sep="\t")
    save_table(folder / "runs.tsv", table.assign(split=["train", "train", "train", "test"] * size))


def write_bids(folder, size):
    """`size` × 2 subjects with four runs of 300 volumes, and confounds as wide as fMRIPrep's."""
    kinds = ("", "_derivative1", "_power2", "_derivative1_power2")
    names = [name + kind for name in (*MOTION, "csf", "white_matter", "global_signal") for kind in kinds]
    names += [f"a_comp_cor_{n:02}" for n in range(200)]
    for run in range(4):
        told = story(run, 300, WORDS)
        events = {"onset": told.onsets.round(3), "duration": 0.2, "word": told.words}
        save_table(folder / f"task-story{run}_events.tsv", events)
        signal = response(told, np.ones(len(told)), 300)[:, 0]
        for subject in range(2 * size):
            stem = f"{folder}/derivatives/fmriprep/sub-{subject}/func/sub-{subject}_task-story{run}"
            bold = 1000 + 10 * (signal + noise(16, 16, 16, 300, seed=[subject, run]))
            save_volume(Path(f"{stem}_space-T1w_desc-preproc_bold.nii.gz"), bold.astype(np.int16))
            confounds = pd.DataFrame(noise(300, len(names), seed=[subject, run, 1]), columns=names)
            save_table(Path(f"{stem}_desc-confounds_timeseries.tsv"), confounds)


def write_texts(folder, size):
    rng = np.random.default_rng(size)

    def lines(n_lines, n_words):
        return [" ".join(words) + "." for words in rng.choice(WORDS, (n_lines, n_words))]

    (folder / "text.txt").write_text("\n".join(lines(100 * size, 10)))
    (folder / "corpus.txt").write_text("\n".join(lines(500 * size, 10)))
    for k in range(2):
        (folder / f"told{k}.txt").write_text("\n".join(lines(30 * size, 10)))
    good = lines(100 * size, 8)
    save_table(folder / "pairs.tsv", {"good": good, "bad": [each[:-1] + "s." for each in good]})
    first, second = rng.choice(WORDS, (2, 300 * size))
    save_table(folder / "ratings.tsv", {"first": first, "second": second, "rating": rng.random(len(first))})
    times = trials(n_participants=40, n_texts=2 * size, n_words=500).drop(columns="bits")
    save_table(folder / "times.tsv", times.round(1))


def write_mirror(folder, size):
    """Stand-ins for the two public repositories, with their checksums."""
    words = pd.DataFrame({"word": "word", "zone": np.arange(1000 * size) + 1, "item": 1})
    sets = {
        "natural-stories": [
            save_table(folder / "all_stories.tok", words),
            save_table(folder / "processed_wordinfo.tsv", words.assign(meanItemRT=300.0)),
        ],
        "lebel-components": [folder / f"data/decoding/UTS01/train/story{k}.pkl" for k in range(20 * size)],
    }
    for k, path in enumerate(sets["lebel-components"]):
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(noise(300, 200, seed=k).astype(float), [" ".join(WORDS[k : k + 5])] * 300).to_pickle(
            path
        )
    sums = {name: {str(p.relative_to(folder)): checksum(p) for p in paths} for name, paths in sets.items()}
    (folder / "checksums.json").write_text(json.dumps(sums))


if __name__ == "__main__":
    folder, size = Path(sys.argv[1]), int(sys.argv[2])
    write_listening(folder, size)
    write_texts(folder, size)
    write_bids(folder / "bids", size)
    write_mirror(folder / "mirror", size)
