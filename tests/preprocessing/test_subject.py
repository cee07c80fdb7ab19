from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nilearn import masking, signal

from brainlm import InputError, Run, prepare_subject, read_atlas, read_runs
from brainlm.io import scratch
from brainlm.preprocessing.settings import PreprocessingSettings as Settings
from brainlm.preprocessing.subject import EmptySubject
from tests.recordings import AFFINE, noise, runs_table, save_table, save_volume, speech


def prepared(*arrays, names=None, settings=None, space=None, **fields):
    runs = [Run.from_array(f"r{n}", bold, 2.0, names, **fields) for n, bold in enumerate(arrays)]
    return prepare_subject(runs, settings or Settings(high_pass=0), space=space)


def from_volume(folder, values, settings=None, atlas=None, **row):
    save_volume(folder / "a.nii", values.astype(np.float32))
    return prepare_subject(read_runs(runs_table(folder, {"bold": "a.nii", **row})), settings, atlas)


def reasons(subject):
    return " ".join(f"{each.what}: {each.why}" for each in subject.exclusions)


@pytest.mark.filterwarnings("ignore")
@given(st.booleans(), st.sampled_from([0, 0.01]), st.integers(0, 4), st.integers(0, 3))
def test_cleaning_matches_nilearn(detrend, high_pass, n_confounds, n_dummies):
    confounds = 50 + noise(80, n_confounds, seed=1).astype(float) if n_confounds else None
    bold = (1e4 + 20 * noise(80, 5) + np.arange(80)[:, None]).astype(np.float32)
    settings = Settings(detrend=detrend, high_pass=high_pass)
    (run,) = prepared(bold, settings=settings, confounds=confounds, censored=tuple(range(n_dummies))).runs
    expected = signal.clean(
        bold.astype(float),
        detrend=detrend,
        confounds=confounds,
        sample_mask=np.arange(n_dummies, 80),
        filter="cosine" if high_pass else False,
        high_pass=high_pass or None,
        t_r=2.0,
    )
    np.testing.assert_allclose(run.bold, expected, atol=2e-5)
    assert run.nuisance.shape == (80 - n_dummies, 1 + detrend + n_confounds + (3 if high_pass else 0))
    left = run.without_nuisance(bold[n_dummies:].astype(float))
    np.testing.assert_allclose(left / left.std(axis=0, ddof=1), expected, atol=1e-6)


def cosines(n_volumes, n_cosines):
    return np.cos(np.pi * np.outer(np.arange(n_volumes) + 0.5, np.arange(1, n_cosines + 1)) / n_volumes)


def test_a_slow_movement_does_not_switch_the_high_pass_off():
    sinking = -np.arange(160.0)[:, None] + 5 * noise(160, 1)
    (run,) = prepared(noise(160, 2), settings=Settings(), confounds=sinking).runs
    np.testing.assert_allclose(run.without_nuisance(cosines(160, 5)), 0, atol=1e-8)
    assert run.nuisance.shape[1] == 3 + 5


@pytest.mark.parametrize(("high_pass", "n_cosines"), [(0, 4), (1 / 128, 5), (1 / 64, 10)])
def test_the_high_pass_adds_only_the_cosines_that_fmriprep_lacks(tmp_path, high_pass, n_cosines):
    theirs = np.vstack([np.zeros((3, 4)), cosines(157, 4)])
    flags = {f"NonSteadyStateOutlier0{n}": np.eye(160)[n] for n in range(3)}
    save_table(tmp_path / "c.tsv", {f"cosine0{n}": each for n, each in enumerate(theirs.T)} | flags)
    subject = from_volume(tmp_path, noise(2, 2, 2, 160), Settings(high_pass=high_pass), confounds="c.tsv")
    assert subject.runs[0].nuisance.shape == (157, 2 + n_cosines)
    assert "even with a lower --high-pass" in reasons(subject)


def test_a_trend_is_removed_across_censored_volumes():
    (run,) = prepared(noise(60, 2), censored=tuple(range(20, 35))).runs
    np.testing.assert_allclose(run.without_nuisance(run.times[:, None]), 0, atol=1e-8)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"confounds": np.r_[np.nan, noise(99)][:, None]}, "missing values"),
        ({"confounds": noise(3, 100)}, r"shape \(100, n_confounds\)"),
        ({"censored": np.arange(100) == 50}, "numbers of volumes"),
        ({"censored": (100,)}, "from 0 to 99"),
        ({"split": "Test"}, "`split` must be"),
        ({"transcript": speech(), "start": 2000}, "barely overlaps"),
    ],
)
def test_a_run_in_memory_is_checked_like_one_from_files(fields, message):
    with pytest.raises(InputError, match=message):
        prepared(noise(100, 2), **fields)


def test_a_data_frame_with_a_gap_in_a_censored_volume_is_cleaned():
    confounds = np.r_[np.nan, noise(99, seed=1)][:, None]
    table = pd.DataFrame(noise(100, 2), columns=["a", "b"])
    subject = prepared(table, names=table.columns, confounds=pd.DataFrame(confounds), censored=(0,))
    assert subject.regions.names == ("a", "b")
    np.testing.assert_allclose(confounds[1:].T @ subject.runs[0].bold, 0, atol=1e-3)


def test_confounds_that_leave_nothing_are_refused():
    with pytest.raises(InputError, match="leave nothing of its 20 usable volumes"):
        prepared(noise(20, 2), confounds=noise(20, 25))
    with pytest.raises(InputError, match="high-pass"):
        prepared(noise(20, 2), settings=Settings(high_pass=128))


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_targets_that_are_unusable_in_one_run_leave_all(monkeypatch, dtype, on_disk):
    monkeypatch.setattr(scratch, "IN_MEMORY_BYTES", 0 if on_disk else 2**29)
    first, second = noise(50, 2500).astype(dtype), noise(60, 2500, seed=1).astype(dtype)
    second[:, 1], second[7, 1030], first[:, 2000], first[3, 4] = (
        1000.1,
        np.nan,
        900 + np.arange(50) / 7,
        np.inf,
    )
    subject = prepared(first, second)
    kept = np.delete(np.arange(2500), [1, 4, 1030, 2000])
    np.testing.assert_array_equal(subject.space.indices, kept)
    np.testing.assert_allclose(subject.runs[1].bold[:, :], signal.clean(second[:, kept]), atol=1e-4)
    assert "2 targets: Missing" in reasons(subject) and "2 targets: Constant" in reasons(subject)


def test_named_columns_are_regions_in_any_order():
    bold = noise(30, 3)
    runs = [
        Run.from_array("a", bold, 2, ("x", "y", "z")),
        Run.from_array("b", bold[:, [2, 0, 1]], 2, ("z", "x", "y")),
    ]
    subject = prepare_subject(runs)
    assert subject.regions.names == ("x", "y", "z") and prepared(bold).regions.names == ("all",)
    np.testing.assert_allclose(subject.runs[0].bold, subject.runs[1].bold, atol=1e-6)


def test_an_empty_subject_is_named():
    with pytest.raises(EmptySubject, match="Subject s33"):
        prepared(np.zeros((30, 2)), subject="s33")


def test_a_fitted_space_fixes_the_targets():
    bold = noise(30, 4)
    space = replace(prepared(bold).space, indices=np.array([1, 3]))
    bold[:, 3] = 5
    (run,) = prepared(bold, space=space).runs
    np.testing.assert_allclose(run.bold, np.c_[signal.clean(bold[:, 1:2]), np.zeros(30)], atol=1e-5)
    with pytest.raises(InputError, match="different grids"):
        prepared(noise(30, 5), space=space)


def test_a_region_mean_leaves_out_its_missing_voxel_and_counts_it(tmp_path):
    a, b = noise(2, 40)
    values = np.stack([2 + a, 4 + 5 * b, np.r_[np.nan, a[1:]], a * b]).reshape(4, 1, 1, 40)
    atlas = read_atlas(save_volume(tmp_path / "atlas.nii", np.array([1.0, 1, 1, 0]).reshape(4, 1, 1)))
    subject = from_volume(tmp_path, values, Settings(region_means=True, high_pass=0), atlas)
    np.testing.assert_allclose(subject.runs[0].bold, signal.clean((6 + a + 5 * b)[:, None] / 2), atol=1e-5)
    assert "1 voxel: Missing" in reasons(subject)
    assert subject.space.target_names == ["1"] and subject.parcels[0].indices.tolist() == [0, 1]


def test_region_means_come_in_the_order_of_the_fitted_model(tmp_path):
    run = read_runs(runs_table(tmp_path, {"bold": save_volume(tmp_path / "a.nii", noise(4, 1, 1, 30))}))
    subjects = []
    for labels, names in (([1.0, 2, 3, 0], "abc"), ([3.0, 1, 2, 0], "bca")):
        image = save_volume(tmp_path / "atlas.nii", np.reshape(labels, (4, 1, 1)))
        atlas = read_atlas(image, save_table(tmp_path / "l.tsv", {"index": [1, 2, 3], "name": list(names)}))
        fitted = subjects[0].space if subjects else None
        subjects.append(prepare_subject(run, Settings(region_means=True), atlas, space=fitted))
    first, second = subjects
    assert second.space.target_names == list(second.regions.names) == ["a", "b", "c"]
    np.testing.assert_allclose(second.runs[0].bold, first.runs[0].bold, atol=1e-6)


@pytest.mark.parametrize(("shape", "names"), [((30,), None), ((30, 2), ("a",)), ((30, 2), ("a", "a"))])
def test_an_array_must_have_two_axes_and_a_name_for_each_column(shape, names):
    with pytest.raises(InputError, match="Run r0"):
        prepared(noise(*shape), names=names)


def test_a_region_lost_in_resampling_is_reported_and_shifts_no_name(tmp_path):
    fine = np.array([1.0, 2, 3, 3, 0, 0]).reshape(6, 1, 1)
    labels = save_table(tmp_path / "l.tsv", {"index": [1, 2, 3], "name": ["a", "tiny", "c"]})
    atlas = read_atlas(save_volume(tmp_path / "atlas.nii", fine, AFFINE @ np.diag([0.5, 1, 1, 1])), labels)
    subject = from_volume(tmp_path, noise(3, 1, 1, 30), atlas=atlas)
    assert (subject.regions.names, subject.regions.labels.tolist()) == (("a", "c"), [0, 1, -1])
    assert "region tiny" in reasons(subject)


def test_a_localiser_keeps_the_most_responsive_tenth_of_each_region(tmp_path):
    atlas = read_atlas(save_volume(tmp_path / "atlas.nii", np.repeat([1.0, 2], [30, 10]).reshape(40, 1, 1)))
    save_volume(tmp_path / "map.nii", (np.arange(40.0, 0, -1) * (np.arange(40) != 1)).reshape(40, 1, 1))
    for seed in (0, 1):  # The choice owes nothing to the BOLD.
        regions = from_volume(
            tmp_path, noise(40, 1, 1, 30, seed=seed), atlas=atlas, localiser="map.nii"
        ).regions
        assert np.flatnonzero(regions.labels >= 0).tolist() == [0, 2, 3, 30]


def head(background):
    """A ball with a dark core."""
    radius = np.linalg.norm(np.indices((20, 20, 20)) - 9.5, axis=0)
    inside = radius < 8
    tissue = np.where(radius < 2, 40, 1000 - 40 * radius)[..., None] + 10 * noise(20, 20, 20, 12)
    return np.where(inside[..., None], tissue, background), inside


@pytest.mark.parametrize("kind", ["raw", "stripped", "nan", "standardised", "dim"])
def test_the_computed_mask_keeps_the_whole_head_and_no_air(tmp_path, kind):
    values, inside = head({"raw": np.abs(15 * noise(20, 20, 20, 12, seed=1)), "nan": np.nan}.get(kind, 0))
    if kind in ("standardised", "dim"):
        values = (noise(20, 20, 20, 12) + (kind == "dim") * noise(20, 20, 20, 1, seed=2)) * inside[..., None]
    np.testing.assert_array_equal(from_volume(tmp_path, values).space.indices, np.flatnonzero(inside))
    if kind == "raw":
        assert inside[masking.compute_epi_mask(nib.load(tmp_path / "a.nii")).get_fdata() > 0].mean() > 0.95


@pytest.mark.parametrize("baseline", [0, 1000, np.linspace(50, 1000, 27).reshape(3, 3, 3, 1)])
def test_a_tiny_image_loses_no_voxel(tmp_path, baseline):
    assert from_volume(tmp_path, baseline + noise(3, 3, 3, 20)).space.n_targets == 27


def test_runs_share_what_all_their_masks_hold(tmp_path):
    save_volume(tmp_path / "a.nii", noise(4, 1, 1, 20))
    for name, mask in (("x", [1.0, 1, 1, 0]), ("y", [0.0, 1, 1, 1])):
        save_volume(tmp_path / f"{name}.nii", np.reshape(mask, (4, 1, 1)))
    subject = prepare_subject(
        read_runs(runs_table(tmp_path, *[{"bold": "a.nii", "mask": f"{n}.nii"} for n in "xy"]))
    )
    assert subject.space.indices.tolist() == [1, 2] and "2 voxels" in reasons(subject)
    np.testing.assert_allclose(subject.runs[0].bold, subject.runs[1].bold, atol=1e-6)
