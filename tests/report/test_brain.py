from dataclasses import replace

import nibabel
import numpy as np
import pytest
from nilearn import image

from brainlm.data.space import BrainSpace
from brainlm.io.geometry import cifti_space
from brainlm.io.maps import to_image
from brainlm.report.anatomy import backdrops, cortex
from brainlm.report.brain import BrainMap, Scale, _figure, brain_figures, brain_map, mean_map
from tests.results import columns, made_up_result, millimetres, mni_space, surface_space

SCALE = Scale("Value", -1, 1, "bwr")


def red_pixels(backdrop, brain):
    """Where the drawn row is red, as shares of its width and height."""
    figure = _figure([("", backdrop, backdrop.spread(SCALE.codes(brain), 0))], SCALE)
    picture = figure.axes[0].images[0].get_array()
    rows, across = np.nonzero(picture[..., 0] - picture[..., 2] > 0.3)
    return across / picture.shape[1], rows / picture.shape[0]


def test_a_left_frontal_patch_is_drawn_there():
    space = mni_space()
    x, y, _ = millimetres(space).T
    brain = BrainMap("s", space, np.where((x < -25) & (y > 20), 1.0, np.nan))
    surface, slices = backdrops(space)
    across, _ = red_pixels(surface, brain)
    # The left lateral view is the first of four, and its nose points left.
    assert across.max() < 0.5
    assert across[across < 0.25].max() < 0.125
    across, up = red_pixels(slices, brain)
    assert (across * 6 % 1).max() < 0.5
    assert up.min() > 0.6


def test_the_template_shows_what_nilearn_resamples():
    # 5 mm voxels and an offset of half a millimetre leave no cell halfway between two voxels.
    space = mni_space(5)
    space = replace(space, affine=nibabel.affines.from_matvec(np.eye(3), [0.25] * 3) @ space.affine)
    values = np.random.default_rng(0).random(space.n_targets).astype(np.float32)
    slices = backdrops(space)[1]
    expected = image.resample_img(to_image(space, values), slices.affine, slices.grey.shape, "nearest")
    np.testing.assert_array_equal(slices.spread(values, 0), expected.get_fdata())


@pytest.mark.parametrize(
    ("shape", "affine", "code"),
    [
        ((4, 5, 3), np.eye(4), 4),
        ((1, 1, 1), np.eye(4), 0),
        ((64, 64, 36), nibabel.affines.from_matvec(3 * np.eye(3), [-96, -110, -50]), 1),
        ((31, 37, 31), nibabel.affines.from_matvec([[6, 1, 0], [-1, 6, 0], [0, 0, 6]], [-90, -126, -72]), 2),
    ],
)
def test_other_grids_are_not_drawn_on_the_template_or_averaged(shape, affine, code):
    space = BrainSpace("volume", shape, np.arange(np.prod(shape)), affine, geometry={"code": code})
    maps = [BrainMap("s", space, np.ones(space.n_targets))] * 2
    html = brain_figures(maps, SCALE, "Ones")
    assert "own grid" in html
    assert "MNI152" not in html
    assert "fsaverage" not in html
    assert mean_map(maps) is None


@pytest.mark.parametrize("n", [10242, 40962])
def test_one_hemisphere_of_fsaverage_is_drawn_on_its_own_side(n):
    [surface] = backdrops(surface_space(right=n))
    assert (surface.targets[0] == -1).all()
    np.testing.assert_array_equal(surface.targets[1], np.arange(10242))
    values = np.full(n, np.nan)
    values[:10242][cortex().inflated[1, :, 2] > 30] = 1
    across, up = red_pixels(surface, BrainMap("s", surface_space(right=n), values))
    assert across.min() > 0.5
    assert up.min() > 0.6


@pytest.mark.parametrize("hemispheres", [{"left": 32492, "right": 32492}, {"unknown": 10242}])
def test_another_mesh_gets_a_sentence(hemispheres):
    space = surface_space(**hemispheres)
    html = brain_figures([BrainMap("s1", space, np.ones(space.n_targets))], SCALE, "Ones")
    assert "not drawn for s1" in html
    assert "<img" not in html


@pytest.mark.parametrize("n_vertices", [10242, 32492])
def test_cifti_structures_go_to_their_own_places(n_vertices):
    axis, grid = nibabel.cifti2.BrainModelAxis, mni_space(2)
    voxel = np.array([[50, 54, 40]])
    space = cifti_space(
        axis.from_surface([3, 7], n_vertices, "CortexRight")
        + axis("ThalamusLeft", voxel, affine=grid.affine, volume_shape=grid.shape)
    )
    *surface, slices = backdrops(space)
    place = nibabel.affines.apply_affine(slices.affine, np.argwhere(slices.targets == 2))
    assert place.tolist() == [[-10, -18, 8]]
    places = [np.argwhere(each.targets >= 0).tolist() for each in surface]
    assert places == ([[[1, 3], [1, 7]]] if n_vertices == 10242 else [])
    assert ("not drawn" in brain_figures([BrainMap("s", space, np.ones(3))], SCALE, "Ones")) == (not surface)


def test_region_means_paint_their_parcels():
    [subject] = made_up_result(mni_space(), ["a", "b", "c"], painted=True).subjects
    brain = brain_map(subject, [5, 6, 7], [True, False, True])
    labels = subject.parcels[1].labels
    np.testing.assert_array_equal(brain.values, 5 + labels)
    np.testing.assert_array_equal(brain.strong, labels != 1)


def test_the_mean_covers_what_half_of_the_subjects_have():
    def covering(indices, value):
        return BrainMap("s", replace(mni_space(), indices=np.array(indices)), np.full(len(indices), value))

    mean = mean_map([covering([1, 2, 3], 1.0), covering([2, 3], 2.0), covering([3, 9], 6.0)])
    assert mean.space.indices.tolist() == [2, 3]
    assert mean.values.tolist() == [1.5, 3.0]


@pytest.mark.parametrize("n", [1, 3, 25])
def test_each_category_has_the_colour_of_its_key(n):
    scale = Scale.categorical("Winner", [f"model {k}" for k in range(n)])
    codes = scale.codes(BrainMap("s", columns(n + 1), np.append(np.arange(n), np.nan)))
    np.testing.assert_allclose(scale.palette()[codes[:-1]], scale.colours()(np.arange(n)))
    assert scale.palette()[codes[-1], 3] == 0
