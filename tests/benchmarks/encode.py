"""`brainlm encode` from files to report and from a cold cache, against a script on the usual libraries."""

import os
import tempfile
from pathlib import Path

import pandas as pd

from tests.benchmarks._process import measure


def main():
    table = Path(os.environ["BRAINLM_TEST_DATA"]) / "lebel/runs_small.tsv"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = ("-m", "brainlm", "encode", table, "--subject", "UTS03", "-o", folder / "ours")
        ours = measure(*command, BRAINLM_CACHE=folder / "cache")[0]
        theirs = measure("-m", "tests.benchmarks._plain_encode", table, "UTS03", folder / "theirs")[0]
        r = [pd.read_csv(folder / each / "scores.tsv", sep="\t")["r"].mean() for each in ("ours", "theirs")]
    print("| Job | Plain script | brainlm | Ratio | Mean r, theirs and ours |\n|---|---|---|---|---|")
    print(
        f"| Ten stories, 13 layers | {theirs:.0f} s | {ours:.0f} s | {theirs / ours:.1f}x "
        f"| {r[1]:.4f}, {r[0]:.4f} |"
    )


if __name__ == "__main__":
    main()
