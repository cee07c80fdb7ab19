"""Trials: the time to encode 1,000 sentences, and the ranking of real fMRI cut into 20 s segments.

Run ``python -m tests.benchmarks.trials [speed] [lebel]``. The second needs BRAINLM_TEST_DATA.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import brainlm
from brainlm.decoding.metrics import SharedWords
from brainlm.decoding.trial_results import decode_trials

SEGMENT_SECONDS, LAG_SECONDS = 20.0, 5.0


def speed():
    """The whole command, from a cold cache, on stretches of 6 to 14 words from the sample's stories."""
    rng = np.random.default_rng(0)
    words = [
        word
        for path in sorted(brainlm.sample_folder().glob("stories/*"))
        for word in path.read_text().split()
    ]
    starts = rng.choice(len(words) - 14, 1000, replace=False)
    texts = [" ".join(words[start : start + rng.integers(6, 15)]) for start in starts]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pd.DataFrame({"text": texts}).to_csv(folder / "trials.tsv", sep="\t", index=False)
        pd.DataFrame(rng.normal(size=(1000, 6)), columns=list("ABCDEF")).to_csv(
            folder / "bold.csv", index=False
        )
        (folder / "runs.tsv").write_text("bold\ttrials\nbold.csv\ttrials.tsv\n")
        command = [sys.executable, "-m", "brainlm", "encode", name, "-o", folder / "out"]
        started = time.perf_counter()
        subprocess.run(command, check=True, env=os.environ | {"BRAINLM_CACHE": str(folder / "cache")})
        seconds = time.perf_counter() - started
    print("| Job | Seconds |\n|---|---|")
    print(f"| `brainlm encode`: 1,000 sentences, 6 regions, 13 layers, 2 poolings | {seconds:.0f} |")


def segments(run):
    """A story as trials: the words of each 20 s, and the mean of the BOLD 5 s later."""
    words, spoken = np.array(run.transcript.words), run.transcript.midpoints
    bold, moments = run.load(), run.times - LAG_SECONDS
    texts, responses = [], []
    for start in np.arange(max(moments[0], spoken[0]), moments[-1] - SEGMENT_SECONDS, SEGMENT_SECONDS):
        if len(own := words[(spoken >= start) & (spoken < start + SEGMENT_SECONDS)]):
            texts.append(" ".join(own))
            responses.append(bold[(moments >= start) & (moments < start + SEGMENT_SECONDS)].mean(axis=0))
    trials = brainlm.Trials(texts, groups=[run.name] * len(texts))
    return brainlm.Run.from_trials(
        run.name, np.array(responses), trials, subject=run.subject, split=run.split
    )


def lebel(n_training=48):
    """UTS03 at layer 8 of GPT-2, trained on the first `n_training` stories of its table."""
    runs = brainlm.read_runs(Path(os.environ["BRAINLM_TEST_DATA"]) / "lebel/runs.tsv", ["UTS03"])
    training = [run for run in runs if run.split == "train"][:n_training]
    subject = brainlm.prepare_subject([segments(run) for run in runs if run.tested or run in training])
    decoder = brainlm.TrialDecoder("openai-community/gpt2", layers=[8]).fit(subject)
    result = decode_trials(decoder, subject, SharedWords(), describe=False)
    print(f"{result.n_training_trials} training segments; pooling: {result.pooling}\n")
    print(
        "| Test story | Candidates | Metric | Value | Chance | Shuffled | p |\n|---|---|---|---|---|---|---|"
    )
    for row in result.scores.itertuples():
        numbers = f"{row.value:.3f} | {row.chance:.3f} | {row.null_mean:.3f} | {row.p:.2g}"
        print(f"| {row.run} | {row.n_candidates} | {row.metric} | {numbers} |")


def main():
    for job in (speed, lebel):
        if job.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            job()


if __name__ == "__main__":
    main()
