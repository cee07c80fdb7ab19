"""The mixed model against mixedlm, and the whole command on 800,000 trials."""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from brainlm.reading.mixed import fit_mixed
from tests.reading_tables import trials


def whole_command(n_participants, n_words):
    """Seconds and peak gigabytes, from the file to the report."""
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "trials.tsv"
        simulated = trials(n_participants=n_participants, n_words=n_words // 10)
        simulated.round(3).to_csv(table, sep="\t", index=False)
        options = ["--rt", "rt", "--surprisal", "bits", "-o", Path(folder) / "out"]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "brainlm", "reading-times", table, *options], check=True)
        seconds = time.perf_counter() - start
    return len(simulated), seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6


def against_mixedlm(n_participants, n_words):
    """Our seconds, mixedlm's, and the difference between the two REML criteria."""
    import mixedlm

    table = trials(n_participants=n_participants, n_words=n_words // 10)
    table = table.assign(w=table.groupby(["item", "zone"]).ngroup(), p=table["subject"] - 1)
    table["bits"] = (table["bits"] - table["bits"].mean()) / table["bits"].std()
    bits, times, p, w = (table[name].to_numpy() for name in ("bits", "rt", "p", "w"))
    start = time.perf_counter()
    ours = fit_mixed(np.column_stack([np.ones(len(bits)), bits]), times, bits, p, w)
    middle = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        peer = mixedlm.lmer("rt ~ bits + (1 + bits | p) + (1 | w)", pd.DataFrame(table))
    return len(table), middle - start, time.perf_counter() - middle, ours.criterion - peer.deviance


def main():
    print("| Participants × words | Trials | Whole command | Peak memory |\n|---|---|---|---|")
    n_trials, seconds, gigabytes = whole_command(180, 5000)
    print(f"| 180 × 5,000 | {n_trials:,} | {seconds:.0f} s | {gigabytes:.1f} GB |\n", flush=True)
    print("| Participants × words | Trials | Mixed model | mixedlm | Ratio | REML criteria differ by |")
    print("|---|---|---|---|---|---|")
    n_trials, ours, peer, difference = against_mixedlm(90, 5000)
    print(
        f"| 90 × 5,000 | {n_trials:,} | {ours:.1f} s | {peer:.1f} s | {peer / ours:.0f}× | {difference:.0e} |"
    )


if __name__ == "__main__":
    main()
