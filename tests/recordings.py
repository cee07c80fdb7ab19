"""Small simulated data sets on disk, in each format."""

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.stats import gamma

from brainlm import Transcript

AFFINE = np.array([[-2.0, 0, 0, 10], [0, 2, 0, -12], [0, 0, 3, -6], [0, 0, 0, 1]])
WORDS = ("the", "cat", "sat", "on", "mat", "and", "dog", "ran", "to", "old", "house", "because", "it", "was")


def speech(seed=0, seconds=200):
    """Random words in bursts."""
    rng = np.random.default_rng([3, seed])
    gaps = 0.2 + rng.exponential(0.15, 5 * seconds) + 3 * (rng.random(5 * seconds) < 0.06)
    onsets = np.round(np.cumsum(gaps)[np.cumsum(gaps) < seconds - 2], 3)
    return Transcript(rng.choice(WORDS, len(onsets)).tolist(), onsets, onsets + 0.125)


def word_response(words, n_volumes=100, tr=2.0):
    """(n_volumes,) the word rate through a gamma response that peaks at 5 s, with unit variance."""
    signal = gamma.pdf(tr * np.arange(n_volumes)[:, None] - words.midpoints, 6).sum(axis=1)
    return (signal - signal.mean()) / signal.std()


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def save_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows).to_csv(path, sep="\t", index=False, na_rep="n/a")
    return path


def save_words(path, words):
    return save_table(path, {"word": words.words, "onset": words.onsets, "offset": words.offsets})


def save_textgrid(path, words):
    """In the short layout, and in capitals."""
    rows = "".join(
        f'{a}\n{b}\n"{w.upper()}"\n' for w, a, b in zip(words.words, words.onsets, words.offsets, strict=True)
    )
    span = f"0\n{words.offsets[-1]}\n"
    head = f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{span}<exists>\n1\n'
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'{head}"IntervalTier"\n"word"\n{span}{len(words)}\n{rows}')
    return path


def save_volume(path, values, affine=AFFINE, tr=2.0, unit="sec"):
    image = nib.Nifti1Image(values, affine)
    if values.ndim == 4:
        image.header.set_xyzt_units("mm", unit)
        image.header["pixdim"][4] = tr
    path.parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(path)
    return path


def save_surface(path, values):
    """From (n_volumes, n_vertices)."""
    arrays = [nib.gifti.GiftiDataArray(row.astype(np.float32), encoding="B64BIN") for row in values]
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.GiftiImage(darrays=arrays).to_filename(path)
    return path


def grayordinates():
    """Four of six left vertices, three of six right ones, and two voxels."""
    axis = nib.cifti2.BrainModelAxis
    voxels = axis(
        "thalamus_left", voxel=np.array([[1, 0, 2], [2, 1, 0]]), affine=AFFINE, volume_shape=(3, 3, 3)
    )
    left = axis.from_surface(np.array([0, 2, 3, 5]), 6, "cortex_left")
    return left + axis.from_surface(np.array([1, 2, 4]), 6, "cortex_right") + voxels


def save_cifti(path, values, first_axis):
    nib.Cifti2Image(values.astype(np.float32), (first_axis, grayordinates())).to_filename(path)
    return path


def runs_table(folder, *rows):
    return save_table(folder / "runs.tsv", list(rows))
