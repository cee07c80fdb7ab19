"""Time and peak memory of large jobs, on simulated data. Each runs in its own process."""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from tests.benchmarks._process import measure
from tests.studies import story, write_runs

GPT2 = "openai-community/gpt2"


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype="f4")


def ridge(folder):
    from brainlm import VoxelwiseRidge

    VoxelwiseRidge().fit(noise(7500, 3072), noise(7500, 80_000), groups=np.arange(7500) // 300)


def prepare_whole_brain(folder):
    """Twenty runs with different stories. They share one image, so that the data fit on a small disk."""
    from nilearn.datasets import load_mni152_brain_mask

    mask = load_mni152_brain_mask(resolution=2)
    inside = mask.get_fdata() > 0
    volumes = np.zeros((*inside.shape, 400), dtype=np.int16, order="F")
    volumes[inside] = 1000 + 10 * noise(int(inside.sum()), 400)
    nib.save(mask, folder / "mask.nii")
    for run in range(20):
        (folder / f"run{run}.nii").symlink_to("bold.nii")
    nib.save(nib.Nifti1Image(volumes, mask.affine), folder / "bold.nii")
    table = write_runs(folder, [np.zeros(1)] * 20, [story(k, 400) for k in range(20)], mask="mask.nii")
    table.write_text(table.read_text().replace(".npy", ".nii"))


def prepare_subjects(folder):
    """Twenty subjects with nine runs of six regions."""
    stories, rng, tables = [story(k, 280) for k in range(9)], np.random.default_rng(0), []
    for name in map(str, range(20)):
        (folder / name).mkdir()
        rows = pd.read_csv(
            write_runs(folder / name, rng.normal(size=(9, 280, 6)), stories, subject=name), sep="\t"
        )
        tables.append(rows.assign(bold=f"{name}/" + rows["bold"], transcript="0/" + rows["transcript"]))
    for count in (1, 20):
        pd.concat(tables[:count]).to_csv(folder / f"{count}.tsv", sep="\t", index=False)
        (folder / f"{count}.toml").write_text(f'[data]\npath = "{count}.tsv"\n[[encode]]\nlayers = [4, 8]\n')


def decode(folder, n_voxels):
    from brainlm import TextDecoder, prepare_subject
    from brainlm.data.run import Run
    from tests.studies import response

    def run(k):
        told = story(k, 300)
        return response(told, np.ones(len(told)), 300) + noise(300 + k, n_voxels)[k:], told

    runs = [
        Run.from_array(str(k), bold, 2.0, transcript=told)
        for k, (bold, told) in enumerate(map(run, range(25)))
    ]
    subject = prepare_subject([*runs[:-1], replace(runs[-1], split="test")])
    del runs
    decoder = TextDecoder(GPT2, layers=[8]).fit(subject)
    start = time.perf_counter()
    n_words = len(decoder.decode(subject.runs[-1]).words)
    (folder / "note").write_text(f"{1e3 * (time.perf_counter() - start) / n_words:.0f} ms per word")


def main(names):
    print("| Job | Time | Peak memory | |\n|---|---|---|---|")

    def row(label, folder, *arguments):
        seconds, gigabytes = measure(*arguments)
        note = (folder / "note").read_text() if (folder / "note").exists() else ""
        print(f"| {label} | {seconds:.0f} s | {gigabytes:.1f} GB | {note} |", flush=True)

    for name in names or ("ridge", "whole-brain", "subjects", "decode"):
        with tempfile.TemporaryDirectory() as path:
            folder = Path(path)
            call = f"from tests.benchmarks.scaling import *; folder = Path({path!r}); "
            if name == "ridge":
                row("`VoxelwiseRidge`, 7,500 × 3,072 × 80,000", folder, "-c", call + "ridge(folder)")
            elif name == "whole-brain":
                measure("-c", call + "prepare_whole_brain(folder)")
                command = ("encode", folder / "runs.tsv", "--layers", 8, "-o", folder / "out")
                row("`encode`, 20 runs of 400 volumes at 2 mm, one layer", folder, "-m", "brainlm", *command)
            elif name == "subjects":
                prepare_subjects(folder)
                measure("-m", "brainlm", "run", folder / "1.toml", "-o", folder / "fills-the-cache")
                for count in (1, 20):
                    command = ("run", folder / f"{count}.toml", "-o", folder / f"out{count}")
                    row(f"`run`, {count} of equal design, features cached", folder, "-m", "brainlm", *command)
            else:
                for count in (200, 10_000):
                    row(f"Fit and decode, {count:,} voxels", folder, "-c", call + f"decode(folder, {count})")


if __name__ == "__main__":
    main(sys.argv[1:])
