"""Loading and cleaning a simulated 2 mm whole-brain run, against nilearn's masker.

Run with ``python -m tests.benchmarks.loading``. It needs about 5 GB of memory.
"""

import tempfile
import time
import warnings
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip
from nilearn.datasets import load_mni152_brain_mask
from nilearn.maskers import NiftiMasker

from brainlm import prepare_subject, read_runs
from brainlm.preprocessing.settings import PreprocessingSettings
from tests.recordings import noise, runs_table, save_table

N_VOLUMES, TR = 400, 2.0


def save_run(folder):
    """Skull-stripped float32 noise in the MNI152 brain, written a volume at a time."""
    mask = load_mni152_brain_mask(resolution=2)
    mask.to_filename(folder / "mask.nii.gz")
    inside = mask.get_fdata().ravel(order="F") > 0
    header = nib.Nifti1Image(np.zeros(mask.shape, np.float32), mask.affine).header
    header.set_data_shape((*mask.shape, N_VOLUMES))
    volume = np.zeros(len(inside), np.float32)
    with igzip.open(folder / "bold.nii.gz", "wb", compresslevel=1) as file:
        header.write_to(file)
        for number in range(N_VOLUMES):
            volume[inside] = 1000 + 10 * noise(inside.sum(), seed=number)
            file.write(volume.tobytes())
    confounds = noise(N_VOLUMES, 24, seed=N_VOLUMES).astype(float)
    save_table(folder / "confounds.tsv", {f"c{n}": column for n, column in enumerate(confounds.T)})
    return confounds


def timed(work):
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def main():
    settings = PreprocessingSettings()
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        folder = Path(name)
        confounds = save_run(folder)

        def ours(**mask):
            table = runs_table(
                folder, {"bold": "bold.nii.gz", "tr": TR, "confounds": "confounds.tsv", **mask}
            )
            return prepare_subject(read_runs(table), settings).runs[0].bold[:, ::50]

        def theirs():
            masker = NiftiMasker(
                folder / "mask.nii.gz",
                detrend=True,
                standardize="zscore_sample",
                high_pass=settings.high_pass,
                t_r=TR,
                clean_args={"filter": "cosine"},
                reports=False,
            )
            return masker.fit().transform(folder / "bold.nii.gz", confounds=confounds)

        masked, masked_seconds = timed(lambda: ours(mask="mask.nii.gz"))
        unmasked, unmasked_seconds = timed(ours)
        expected, peer_seconds = timed(theirs)
    print(f"{N_VOLUMES} volumes of {expected.shape[1]:,} voxels from .nii.gz; 24 confounds and drift\n")
    print("| Method | Seconds | Times faster | Largest difference |\n|---|---|---|---|")
    print(f"| nilearn `NiftiMasker`, mask given | {peer_seconds:.1f} | 1.0 | |")
    for mask, values, seconds in (
        ("given", masked, masked_seconds),
        ("computed", unmasked, unmasked_seconds),
    ):
        difference = np.abs(values - expected[:, ::50]).max()
        print(f"| brainlm, mask {mask} | {seconds:.1f} | {peer_seconds / seconds:.1f} | {difference:.0e} |")


if __name__ == "__main__":
    main()
