import json
import pickle
import shutil

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from brainlm import InputError, prepare_subject, read_runs
from brainlm.io.confounds import MOTION, read_confounds
from brainlm.io.maps import write_map
from tests.recordings import (
    AFFINE,
    noise,
    runs_table,
    save_cifti,
    save_surface,
    save_table,
    save_volume,
    save_words,
    speech,
)


def read_one(folder, **row):
    return read_runs(runs_table(folder, row))[0]


@pytest.fixture
def folder(tmp_path):
    """Holds a run of 100 volumes as a.npy and a.nii.gz, and its words."""
    np.save(tmp_path / "a.npy", noise(100, 24))
    save_volume(tmp_path / "a.nii.gz", noise(100, 24).T.reshape(2, 3, 4, 100))
    save_words(tmp_path / "words.tsv", speech())
    return tmp_path


def test_every_format_gives_the_same_values(folder):
    values = noise(100, 24)
    with h5py.File(folder / "a.hf5", "w") as file:
        file["data"], file["all/repeats"] = values, np.stack([-values, values])
    save_table(folder / "a.tsv", pd.DataFrame(values).add_prefix("region "))
    np.savetxt(folder / "a.txt", values)
    save_volume(folder / "a.nii", values.T.reshape(2, 3, 4, 100))
    save_surface(folder / "lh.a.gii", values[:, :10])
    save_surface(folder / "rh.a.gii", values[:, 10:])
    rows = [{"bold": f"a.{suffix}"} for suffix in ("npy", "nii", "nii.gz", "hf5", "tsv", "txt")]
    rows += [
        {"bold": "a.hf5", "key": "all/repeats", "repeat": 2},
        {"bold": "lh.a.gii", "bold_right": "rh.a.gii"},
    ]
    for row in rows:
        run = pickle.loads(pickle.dumps(read_one(folder, tr=2, **row)))
        assert run.n_volumes == 100
        np.testing.assert_allclose(run.load(), values, rtol=1e-6)


def test_scaled_big_endian_integers_load_as_in_nibabel(tmp_path):
    image = nib.Nifti1Image(
        900 + 30 * noise(3, 4, 5, 6), AFFINE, nib.Nifti1Header(endianness=">"), dtype=np.int16
    )
    image.to_filename(tmp_path / "a.nii.gz")
    expected = nib.load(tmp_path / "a.nii.gz").get_fdata().reshape(-1, 6).T
    np.testing.assert_allclose(read_one(tmp_path, bold="a.nii.gz", tr=2).load(), expected, rtol=1e-6)


def test_a_damaged_image_is_blamed_when_it_loads(folder):
    path = folder / "a.nii.gz"
    run = read_one(folder, bold=path.name)
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(InputError, match=r"a\.nii\.gz: cannot be read"):
        run.load()


def test_labels_are_text_and_have_defaults(folder):
    table = runs_table(
        folder, *[{"Subject": s, "BOLD": "a.nii.gz", "split": "Test"} for s in ("01", "01", "NA")]
    )
    assert [(run.subject, run.name, run.split) for run in read_runs(table)] == [
        ("01", "a", "test"),
        ("01", "a-2", "test"),
        ("NA", "a", "test"),
    ]
    assert len(read_runs(table, ["sub-01"])) == 2
    with pytest.raises(InputError, match="Unknown subject '1'"):
        read_runs(table, ["1"])


def test_a_column_of_times_is_not_a_region(tmp_path):
    save_table(tmp_path / "a.tsv", {"Time": [0, 2, 4], "IFG": [3.5, 1, 2]})
    assert read_one(tmp_path, bold="a.tsv", tr=2).space.target_names == ["IFG"]


def test_an_empty_row_among_the_volumes_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("IFG,STG\n1.5,2\n,\n3.5,1\n2.5,4\n")
    with pytest.raises(InputError, match="line 3: an empty row"):
        read_one(tmp_path, bold="a.csv", tr=2)


def test_sparse_sampling_does_not_take_the_tr_of_the_header(folder):
    (folder / "a.json").write_text(json.dumps({"VolumeTiming": list(range(0, 900, 9))}))
    with pytest.raises(InputError, match="VolumeTiming"):
        read_one(folder, bold="a.nii.gz")
    assert read_one(folder, bold="a.nii.gz", tr=9).tr == 9


@pytest.mark.parametrize(("row", "first"), [({}, 1), ({"stimulus_onset": 10}, -9), ({"start": 7}, 7)])
def test_the_sidecar_times_the_volumes(folder, row, first):
    (folder / "a.json").write_text('{"RepetitionTime": 2, "StartTime": 1}')
    assert read_one(folder, bold="a.nii.gz", **row).times[:3].tolist() == [first, first + 2, first + 4]


@pytest.mark.parametrize(
    ("step", "unit", "sidecar", "tr"),
    [(1, "sec", 2, 2), (1500, "msec", None, 1.5), (0.72, "sec", None, 0.72)]
    + [(step, unit, None, None) for step, unit in ((0, "sec"), (1500, "sec"), (1, "unknown"))],
)
def test_the_tr_comes_from_the_sidecar_and_then_the_header(tmp_path, step, unit, sidecar, tr):
    save_volume(tmp_path / "a.nii", noise(2, 2, 2, 5), tr=step, unit=unit)
    if sidecar:
        (tmp_path / "a.json").write_text(json.dumps({"RepetitionTime": sidecar}))
    if tr:
        assert read_one(tmp_path, bold="a.nii").tr == tr
    else:
        with pytest.raises(InputError, match="`tr` in the runs table"):
            read_one(tmp_path, bold="a.nii")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"start": 1, "stimulus_onset": 2}, "both `start` and `stimulus_onset`"),
        ({"start": 180}, r"barely overlaps.*lasts 200 s.*last 19\d s"),
        ({"tr": 2000}, "milliseconds"),
        ({"split": "dev"}, "line 2: `split` is 'dev'"),
        ({"repeat": 1.5}, "line 2: `repeat` is 1.5"),
        ({"confound": "a.tsv"}, "Did you mean `confounds`"),
        ({"onset": 4}, "Did you mean `stimulus_onset`"),
        ({"bold": "words.tsv"}, "line 2, column 'word'"),
        ({"bold": "runs.pkl"}, "no such file"),
    ],
)
def test_faulty_rows_are_refused(folder, row, message):
    with pytest.raises(InputError, match=message):
        read_one(folder, **{"bold": "a.npy", "tr": 2, "transcript": "words.tsv"} | row)


def test_milliseconds_are_refused_with_both_durations(folder):
    save_table(folder / "ms.tsv", {"word": "a", "onset": np.arange(0, 190_001, 500)})
    with pytest.raises(InputError, match=r"milliseconds.*190000 s.*lasts 200 s"):
        read_one(folder, bold="a.npy", tr=2, transcript="ms.tsv")


@pytest.mark.parametrize("n_targets", [6, 70, 5000])
def test_a_transposed_array_is_refused_with_a_hint(folder, n_targets):
    np.save(folder / "b.npy", noise(n_targets, 100))
    with pytest.raises(InputError, match=r"transposed.*\(n_volumes, n_targets\)"):
        read_one(folder, bold="b.npy", tr=2, transcript="words.tsv")


def test_an_array_of_objects_is_not_unpickled(folder):
    np.save(folder / "b.npy", np.array([{"a": 1}]))
    with pytest.raises(InputError, match="cannot be read as an array"):
        read_one(folder, bold="b.npy", tr=2)


def test_all_absent_files_are_listed_at_once(folder):
    (folder / "link.nii.gz").symlink_to(".git/annex/objects/x")
    (folder / "annex.nii.gz").write_text("/annex/objects/MD5E-s1--0.nii.gz\n")
    (folder / "lfs.npy").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    names = ("link.nii.gz", "annex.nii.gz", "lfs.npy", "gone.npy")
    with pytest.raises(InputError, match="6 problems") as error:
        read_runs(runs_table(folder, *[{"bold": n, "transcript": "no.tsv", "mask": "no.nii"} for n in names]))
    message = str(error.value)
    assert (message.count("not downloaded"), message.count("datalad get"), message.count("lfs pull")) == (
        3,
        2,
        1,
    )


def test_a_study_can_go_on_without_one_subject(folder):
    rows = [("x", "a.npy"), ("x", "gone.npy"), ("y", "a.npy")]
    table, skipped = runs_table(folder, *[{"subject": s, "bold": b, "tr": 2} for s, b in rows]), {}
    assert [run.subject for run in read_runs(table, on_error=skipped.__setitem__)] == ["y"]
    assert "gone.npy" in str(skipped["x"])


def test_runs_on_different_grids_are_refused(folder):
    save_volume(folder / "b.nii", noise(2, 3, 4, 100), AFFINE + np.eye(4, k=3))
    with pytest.raises(InputError, match="different grids"):
        read_runs(runs_table(folder, {"bold": "a.nii.gz"}, {"bold": "b.nii"}))


def test_scores_return_to_their_own_voxels(folder):
    mask = np.zeros((2, 3, 4), np.uint8)
    mask[0, 2, 1] = mask[1, 0, 3] = mask[1, 1, 0] = 1
    save_volume(folder / "mask.nii", mask)
    run = read_one(folder, bold="a.nii.gz", mask="mask.nii")
    (path,) = write_map(folder / "s.1_r", run.space, run.load()[7])
    assert path.name == "s.1_r.nii.gz" and np.array_equal(nib.load(path).affine, AFFINE)
    np.testing.assert_array_equal(
        nib.load(path).dataobj, nib.load(folder / "a.nii.gz").dataobj[..., 7] * mask
    )
    assert path.read_bytes() == write_map(folder / "again", run.space, run.load()[7])[0].read_bytes()
    assert write_map(folder / "none", read_one(folder, bold="a.npy", tr=2).space, np.zeros(24)) == []


@pytest.mark.parametrize(
    ("values", "shift", "message"),
    [
        (np.ones((2, 3, 4)), 90, "hardly overlaps"),
        (noise(2, 3, 4), 0, "Threshold"),
        (np.zeros((2, 3, 4)), 0, "empty"),
    ],
)
def test_faulty_masks_are_refused(folder, values, shift, message):
    save_volume(folder / "mask.nii", values, AFFINE + shift * np.eye(4, k=3))
    with pytest.raises(InputError, match=message):
        read_one(folder, bold="a.nii.gz", mask="mask.nii")


@pytest.mark.parametrize("lost", ["mask", "bold"])
def test_an_image_without_an_orientation_is_laid_only_over_its_own_grid(folder, lost):
    values = {"mask": np.ones((2, 3, 4)), "bold": noise(2, 3, 4, 9)}
    files = {name: save_volume(folder / f"{name}.nii", each, np.eye(4)) for name, each in values.items()}
    save_volume(files[lost], values[lost], None)
    with pytest.raises(InputError, match=f"{'it' if lost == 'mask' else 'the BOLD'} has no orientation"):
        read_one(folder, **files)
    for name, each in values.items():
        save_volume(files[name], each, None)
    assert read_one(folder, **files).space.n_targets == 24


def test_events_with_and_without_a_duration_are_refused(folder):
    events = {"onset": [10, 30, 50], "duration": [3, np.nan, 3], "text": ["a b", "c d", "e f"]}
    with pytest.raises(InputError, match="line 3: its duration is 0 or missing"):
        read_one(folder, bold="a.nii.gz", events=save_table(folder / "e.tsv", events))
    run = read_one(
        folder, bold="a.nii.gz", events=save_table(folder / "e.tsv", events | {"duration": np.nan})
    )
    assert run.events.durations.tolist() == [0, 0, 0]


def test_surface_maps_go_out_by_hemisphere(tmp_path):
    save_surface(tmp_path / "a_hemi-L_bold.func.gii", noise(5, 4))
    save_surface(tmp_path / "a_hemi-R_bold.func.gii", noise(5, 3))
    row = {"bold": "a_hemi-L_bold.func.gii", "bold_right": "a_hemi-R_bold.func.gii", "tr": 2}
    left, right = write_map(tmp_path / "r", read_one(tmp_path, **row).space, np.arange(7))
    assert (left.name, nib.load(right).meta["AnatomicalStructurePrimary"]) == (
        "r_hemi-L.func.gii",
        "CortexRight",
    )
    assert nib.load(right).agg_data().tolist() == [4, 5, 6]
    with pytest.raises(InputError, match="must be the left"):
        read_one(tmp_path, bold=row["bold_right"], bold_right=row["bold"], tr=2)


def test_cifti_goes_out_on_its_own_grayordinates(tmp_path):
    source = save_cifti(tmp_path / "a.dtseries.nii", noise(5, 9), nib.cifti2.SeriesAxis(0, 0.8, 5))
    run = read_one(tmp_path, bold=source.name)
    assert run.tr == 0.8 and json.dumps(run.space.geometry)
    image = nib.load(write_map(tmp_path / "r", run.space, run.load()[2])[0])
    assert image.header.get_axis(1) == nib.load(source).header.get_axis(1)
    np.testing.assert_array_equal(image.dataobj[0], noise(5, 9)[2])


def test_dummy_volumes_leave_bold_and_confounds_alike(folder):
    flags = {f"non_steady_state_outlier0{n}": np.eye(100)[n] for n in (0, 1)}
    drift = np.r_[np.nan, 1e6, noise(98)]
    save_table(folder / "c.tsv", {"drift": drift, **flags})
    (run,) = prepare_subject([read_one(folder, bold="a.nii.gz", confounds="c.tsv")]).runs
    assert (run.times[0], run.bold.shape[0]) == (4, 98)
    np.testing.assert_allclose(drift[2:] @ run.bold, 0, atol=1e-3)


def test_only_the_first_row_of_a_confound_may_be_missing(tmp_path):
    values = np.r_[np.nan, np.arange(7.0)]
    assert read_confounds(save_table(tmp_path / "c.tsv", {"fd": values}), 8).values[:3, 0].tolist() == [
        0,
        0,
        1,
    ]
    with pytest.raises(InputError, match="8 rows, but its run has 9 volumes"):
        read_confounds(tmp_path / "c.tsv", 9)
    values[4] = np.nan
    with pytest.raises(InputError, match=r"row 5 \(line 6\), column 'fd'"):
        read_confounds(save_table(tmp_path / "c.tsv", {"fd": values}), 8)
    with pytest.raises(InputError, match="does not suit the confound strategy 'motion'"):
        read_confounds(tmp_path / "c.tsv", 8, "motion")


def test_a_part_of_fmripreps_confounds_is_used_whole_with_a_note(tmp_path):
    motion = dict(zip(MOTION, noise(6, 20), strict=True))
    assert read_confounds(save_table(tmp_path / "c.tsv", motion), 20).notes == ()
    partial = read_confounds(save_table(tmp_path / "c.tsv", motion | {"global_signal": noise(20)}), 20)
    assert partial.values.shape == (20, 7)
    assert "lacks csf, trans_x_derivative1_power2, white_matter" in partial.notes[0]


@pytest.mark.parametrize("spelling", [str.upper, lambda name: name.replace("_", " ").title()])
def test_fmripreps_confounds_are_known_in_any_case_and_spacing(tmp_path, spelling):
    kinds = ("", "_derivative1", "_power2", "_derivative1_power2")
    names = [name + kind for name in (*MOTION, "csf", "white_matter", "global_signal") for kind in kinds]
    table = dict(zip([*names, "cosine00", "a_comp_cor_00"], noise(38, 40), strict=True))
    table |= {"framewise_displacement": np.eye(40)[20], "std_dvars": np.zeros(40)}
    plain = save_table(tmp_path / "plain.tsv", table)
    other = save_table(tmp_path / "other.tsv", {spelling(name): values for name, values in table.items()})
    for strategy, n_columns, censored in (("auto", 27, ()), ("scrubbing", 33, (20,))):
        expected, found = (read_confounds(path, 40, strategy) for path in (plain, other))
        assert (found.values.shape[1], found.censored, found.n_cosines) == (n_columns, censored, 1)
        np.testing.assert_array_equal(found.values, expected.values)


def test_regressors_are_read_by_name(folder):
    save_table(folder / "sound.tsv", {"level": np.arange(100)})
    assert read_one(folder, bold="a.nii.gz", regressors="sound.tsv").regressors["level"][7] == 7


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("strategy", ["auto", "scrubbing", "compcor"])
def test_fmriprep_confounds_match_nilearn(real_data, strategy):
    from nilearn.interfaces.fmriprep import load_confounds_strategy

    (path,) = (real_data / "formats/fmriprep").glob("*confounds_timeseries.tsv")
    image = str(path).replace("confounds_timeseries.tsv", "preproc_bold.nii.gz")
    expected, kept = load_confounds_strategy(image, strategy.replace("auto", "simple"), demean=False)
    confounds = read_confounds(path, 243, strategy)
    np.testing.assert_allclose(confounds.values, expected.to_numpy())
    assert np.delete(np.arange(243), confounds.censored).tolist() == kept.tolist()


@pytest.mark.parametrize(
    "name", ["test-v21_desc-confounds_timeseries.tsv", "test_desc-confounds_regressors.tsv"]
)
def test_old_and_new_confound_names(real_data, name):
    path = real_data / "formats/nilearn_confounds" / name
    assert read_confounds(path, 30, "motion").values.shape == (30, 6)
    assert 26 <= read_confounds(path, 30).values.shape[1] < 34


@pytest.mark.parametrize(
    ("pattern", "tr", "start"),
    [
        ("fmriprep/sub-20188*_bold.json", 1.761, 0.799),
        ("fmriprep/sub-18*_bold.json", 2, 0),
        ("bids/sub-001*_bold.json", 1.5, 0),
        ("bids/sub-18*_bold.json", 2, 0),
        ("bids/sub-EN057*_bold.json", 2, 0),
        ("bids/sub-UTS01*_bold.json", 2, 0),
    ],
)
def test_real_sidecars(real_data, folder, pattern, tr, start):
    shutil.copy(next((real_data / "formats").glob(pattern)), folder / "a.json")
    run = read_one(folder, bold="a.npy")
    assert (run.tr, run.start) == (tr, start)
