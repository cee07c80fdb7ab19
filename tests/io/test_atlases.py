import struct

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn import datasets, image
from sklearn.utils import Bunch

from brainlm import InputError, read_atlas
from brainlm.io.geometry import cifti_space, surface_space, volume_space, whole_space
from brainlm.io.images import read_image
from brainlm.preprocessing.regions import label_targets
from tests.recordings import AFFINE, grayordinates, save_cifti, save_table, save_volume

ROW = whole_space("volume", (4, 1, 1), affine=AFFINE)


def names_at(space, atlas):
    names, labels, _ = label_targets(space, atlas)
    return [names[label] if label >= 0 else None for label in labels]


def save_row(path, values):
    return save_volume(path, np.array(values, np.float32).reshape(-1, 1, 1))


def test_names_follow_the_index_and_not_the_order(tmp_path):
    labels = save_table(
        tmp_path / "l.tsv", {"name": ["c", "Background", "a", "b"], "index": [2001, 0, 100, 256]}
    )
    atlas = read_atlas(save_row(tmp_path / "a.nii", [256, 0, 2001, 100]), labels)
    assert names_at(ROW, atlas) == ["b", None, "c", "a"]


def test_labels_stored_inexactly_are_rounded(tmp_path):
    atlas = read_atlas(save_row(tmp_path / "a.nii", [0.9882, 2.0235, np.nan, 0.01]))
    assert names_at(ROW, atlas) == ["1", "2", None, None]
    with pytest.raises(InputError, match="not labels"):
        read_atlas(save_row(tmp_path / "a.nii", [1, 1.5, 2, 0]))


@pytest.mark.parametrize(
    ("index", "message"),
    [([0, 1], "does not fit"), ([7, 8], "does not fit"), ([1, 1], "line 3"), ([1, 1.5], "line 3")],
)
def test_a_table_that_would_misname_regions_is_refused(tmp_path, index, message):
    labels = save_table(tmp_path / "l.tsv", {"index": index, "name": ["a", "b"]})
    with pytest.raises(InputError, match=message):
        read_atlas(save_row(tmp_path / "a.nii", [1, 2, 0, 0]), labels)


def test_another_grid_is_resampled_as_by_nilearn(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 9, (30, 30, 30)).astype(np.int16)
    source = nib.Nifti1Image(values, nib.affines.from_matvec(np.eye(3), [-14.3, -15.1, -9.8]))
    source.to_filename(tmp_path / "a.nii")
    target = nib.Nifti1Image(np.zeros((8, 9, 7)), AFFINE)
    expected = image.resample_to_img(source, target, interpolation="nearest").get_fdata().ravel()
    _, labels, _ = label_targets(volume_space(target), read_atlas(tmp_path / "a.nii"))
    np.testing.assert_array_equal(labels + 1, expected)


def test_an_atlas_elsewhere_or_of_another_geometry_is_refused(tmp_path):
    far = read_atlas(save_volume(tmp_path / "a.nii", np.ones((40, 1, 1)), AFFINE + 500 * np.eye(4, k=3)))
    with pytest.raises(InputError, match="hardly overlaps"):
        label_targets(ROW, far)
    with pytest.raises(InputError, match="has a volume, but the BOLD has 4 left vertices"):
        label_targets(surface_space({"left": 4}), far)


def test_a_folder_of_masks_gives_shared_voxels_to_the_smallest(tmp_path):
    save_row(tmp_path / "area.44.nii.gz", [0, 1, 0, 0])
    save_row(tmp_path / "frontal.nii", [1, 1, 1, 0])
    assert names_at(ROW, read_atlas(tmp_path)) == ["frontal", "area.44", "frontal", None]
    assert "1 targets lie in several masks" in label_targets(ROW, read_atlas(tmp_path))[2][0]


def test_columns_take_labels_from_a_vector(tmp_path):
    np.save(tmp_path / "a.npy", [2, 0, 1])
    assert names_at(whole_space("columns", (3,)), read_atlas(tmp_path / "a.npy")) == ["2", None, "1"]


@pytest.mark.parametrize("given", ["lh", "rh"])
def test_one_annot_file_brings_both_hemispheres(tmp_path, given):
    colours = np.array([[1, 1, 1, 0], [9, 0, 0, 0], [0, 9, 0, 0]])
    for side, rows in (("lh", [0, 1, 2]), ("rh", [2, 1, -1])):
        nib.freesurfer.write_annot(
            tmp_path / f"{side}.a.annot", np.array(rows), colours, ["unknown", "x", "y"]
        )
    atlas = read_atlas(tmp_path / f"{given}.a.annot")
    assert names_at(surface_space({"left": 3, "right": 3}), atlas) == [
        None,
        "lh.x",
        "lh.y",
        "rh.y",
        "rh.x",
        None,
    ]
    assert names_at(surface_space({"right": 3}), atlas) == ["rh.y", "rh.x", None]
    with pytest.raises(InputError, match="3 left vertices"):
        label_targets(surface_space({"left": 5}), atlas)


@pytest.mark.parametrize("unknown", [(0, 0, 0), (25, 5, 25)])
def test_a_colour_table_that_skips_numbers_keeps_its_names(tmp_path, unknown):
    entries = {0: (b"unknown", unknown), 2: (b"x", (9, 0, 0)), 5: (b"y", (0, 9, 0))}
    content = struct.pack(">7i", 3, 0, 9 << 8, 1, 9, 2, 0) + struct.pack(">4i2si", 1, -2, 6, 2, b"a", 3)
    for number, (name, colour) in entries.items():
        content += struct.pack(">2i8s4i", number, 8, name, *colour, 0)
    (tmp_path / "lh.a.annot").write_bytes(content)
    assert names_at(surface_space({"left": 3}), read_atlas(tmp_path / "lh.a.annot")) == ["y", "x", None]


def save_labelled(path, values, names):
    image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(np.float32(values))])
    for key, name in names.items():
        image.labeltable.labels.append(nib.gifti.GiftiLabel(key))
        image.labeltable.labels[-1].label = name
    image.to_filename(path)
    return path


def test_odd_gifti_label_tables_shift_no_name(tmp_path):
    save_labelled(tmp_path / "lh.a.label.gii", [1, 2, 3], {0: "", 1: "a", 2: "b"})
    path = save_labelled(tmp_path / "rh.a.label.gii", [1, 2, -1], {-1: "unknown", 1: "c", 2: "d"})
    found = names_at(surface_space({"left": 3, "right": 3}), read_atlas(path))
    assert found == ["a", "b", "3", "c", "d", None]


def test_a_map_from_workbench_keeps_its_negative_values(tmp_path):
    path = save_labelled(tmp_path / "lh.t.func.gii", [-2.5, 1, 0], {0: "???"})
    assert read_image(path).values.tolist() == [-2.5, 1, 0]


def test_cifti_labels_go_by_vertex_and_voxel(tmp_path):
    table = {key: (name, (0, 0, 0, 1)) for key, name in enumerate(["???", "L_A1", "R_A1", "thalamus"])}
    values = np.array([[1, 0, 0, 1, 0, 2, 0, 0, 3]])
    atlas = read_atlas(save_cifti(tmp_path / "a.dlabel.nii", values, nib.cifti2.LabelAxis(["a"], [table])))
    assert names_at(cifti_space(grayordinates()[3:]), atlas) == ["L_A1", None, "R_A1", None, None, "thalamus"]
    assert names_at(surface_space({"right": 6}), atlas) == [None, None, "R_A1", None, None, None]


def test_nilearn_atlases_go_by_name(tmp_path, monkeypatch):
    def fetch(n_rois, **options):
        if n_rois != 200:
            raise ConnectionError
        lut = pd.DataFrame({"index": [0, 1, 2], "name": ["Background", "a", "b"]})
        return Bunch(maps=str(save_row(tmp_path / "a.nii", [2, 1, 0, 0])), lut=lut)

    monkeypatch.setattr(datasets, "fetch_atlas_schaefer_2018", fetch)
    assert names_at(ROW, read_atlas("Schaefer200")) == ["b", "a", None, None]
    with pytest.raises(InputError, match="could not be downloaded"):
        read_atlas("schaefer-400")
    with pytest.raises(InputError, match="Did you mean 'harvard-oxford'"):
        read_atlas("harvard-oxfrod")


def test_every_named_atlas_suits_its_fetcher():
    from inspect import signature

    from brainlm.io.atlases import NAMED_ATLASES

    for function, arguments in NAMED_ATLASES.values():
        assert signature(getattr(datasets, function)).bind(**arguments, verbose=0)


def test_schaefer_has_the_same_names_in_the_volume_and_on_the_surface(real_data):
    folder = real_data / "atlases"
    volume = read_atlas(next(folder.glob("*.nii.gz")), next(folder.glob("*_labels.tsv")))
    surface = read_atlas(next(folder.glob("lh.*.annot")))
    assert len(volume.names) == 200 and list(volume.names.values()) == list(surface.names.values())
    assert names_at(surface_space({"left": 10242, "right": 10242}), surface).count(None) == 870 + 873
