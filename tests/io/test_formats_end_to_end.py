"""Simulated recordings in each format, through `brainlm encode`."""

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn import image

from tests.commands import brainlm, read_output
from tests.recordings import noise, runs_table, save_surface, save_volume, save_words, speech, word_response
from tests.tiny_models import tiny_model

PARCEL = "7Networks_RH_Default_Temp_2"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("model"))


def encode(folder, model, responsive, save, *options):
    """Three runs, in which the `responsive` targets follow the words. `save` writes one run."""
    folder.mkdir(exist_ok=True)
    rows = []
    for n in range(3):
        bold = noise(60, responsive.size, seed=n)
        bold[:, responsive.ravel()] += 2 * word_response(speech(n, 120), 60)[:, None]
        words = save_words(folder / f"{n}.tsv", speech(n, 120))
        rows.append({"subject": "s", "transcript": words, "tr": 2, **save(folder / f"run{n}", bold)})
    assert (
        brainlm(
            "encode", runs_table(folder, *rows), "-m", model, "--layers", 1, "-o", folder / "out", *options
        )
        == 0
    )
    return folder / "out"


def as_array(stem, bold):
    np.save(stem.with_suffix(".npy"), bold)
    return {"bold": stem.with_suffix(".npy")}


def test_nifti_hdf5_and_an_array_give_the_same_scores(tmp_path, model):
    def as_hdf5(stem, bold):
        with h5py.File(stem.with_suffix(".h5"), "w") as file:
            file["bold"] = bold.astype(float)
        return {"bold": stem.with_suffix(".h5")}

    def as_nifti(stem, bold):
        return {"bold": save_volume(stem.with_suffix(".nii.gz"), bold.T.reshape(2, 3, 4, -1))}

    responsive = np.arange(24) % 5 == 0
    first, *others = (
        read_output(encode(tmp_path / save.__name__, model, responsive, save) / "scores.tsv").drop(
            columns="target"
        )
        for save in (as_array, as_hdf5, as_nifti)
    )
    assert ((first["r"] > 0.6) == responsive).all()
    for other in others:
        pd.testing.assert_frame_equal(first, other, atol=1e-4)


def test_encode_warns_of_a_shifted_transcript(tmp_path, model, capfd):
    out = encode(tmp_path, model, np.ones(9, bool), lambda *run: as_array(*run) | {"start": -10})
    assert "seems shifted" in capfd.readouterr().err and "seems shifted" in (out / "report.html").read_text()


def responding_regions(out):
    regions = read_output(out / "regions.tsv")
    return regions.loc[regions["r"] > 0.5, "region"].tolist()


def test_a_parcel_of_the_volume_comes_back_under_its_name(tmp_path, model, real_data):
    atlas, labels = (next((real_data / "atlases").glob(pattern)) for pattern in ("*.nii.gz", "*.tsv"))
    index = read_output(labels).set_index("name").loc[PARCEL, "index"]
    coarse = image.resample_img(atlas, np.diag([7.0, 7, 7]), interpolation="nearest")
    planted = coarse.get_fdata() == index

    def save(stem, bold):
        values = bold.T.reshape(*coarse.shape, -1) * (coarse.get_fdata() > 0)[..., None]
        return {"bold": save_volume(stem.with_suffix(".nii"), values.astype(np.float32), coarse.affine)}

    out = encode(tmp_path, model, planted, save, "--atlas", atlas, "--labels", labels)
    assert responding_regions(out) == [PARCEL]
    np.testing.assert_array_equal(nib.load(out / "s_r.nii.gz").get_fdata() > 0.6, planted)


def test_a_parcel_of_fsaverage5_comes_back_under_its_name(tmp_path, model, real_data):
    rows, _, names = nib.freesurfer.read_annot(next((real_data / "atlases").glob("rh.*.annot")))
    planted = rows == names.index(PARCEL.encode())

    def save(stem, bold):
        left, right = (stem.with_suffix(f".{side}.func.gii") for side in "LR")
        return {
            "bold": save_surface(left, bold[:, :10242]),
            "bold_right": save_surface(right, bold[:, 10242:]),
        }

    atlas = next((real_data / "atlases").glob("lh.*.annot"))
    out = encode(
        tmp_path, model, np.r_[np.zeros(10242, bool), planted], save, "--atlas", atlas, "--region-means"
    )
    assert responding_regions(out) == [PARCEL]
    np.testing.assert_array_equal(nib.load(out / "s_r_hemi-R.func.gii").agg_data() > 0.6, planted)
