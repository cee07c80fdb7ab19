import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest

from brainlm import EncodingModel
from brainlm.data.run import Exclusion
from brainlm.encoding.analysis import gather
from brainlm.report.encoding import encoding_sections
from brainlm.report.methods import methods_section
from brainlm.report.page import render_page
from tests.results import columns, made_up_result, mni_space
from tests.studies import smooth_noise, story, subject

pytestmark = pytest.mark.filterwarnings("error")


def words(section):
    return " ".join(unescape(re.sub("<[^>]*>", "", section.html)).split())


def text_by_title(result, **options):
    return {section.title: words(section) for section in encoding_sections(result, **options)}


def test_the_headline_names_the_largest_significant_gain():
    result = made_up_result(columns(3), ["a", "b", "c"], gains=[0, 0.2, 0.1])
    summary = text_by_title(result)["Summary"]
    assert "significantly improved the prediction of held-out BOLD in 2 of 3 regions" in summary
    assert f"in b: {result.regions['r_gain'][1]:+.3f} (r = {result.regions['r'][1]:.3f}" in summary


def test_the_headline_is_the_groups_and_owns_up_to_a_null_result():
    result = made_up_result(columns(2), ["a", "b"], 3)
    result.regions.loc[result.regions["subject"] == "group", "q_gain"] = 0.2
    summary = text_by_title(result)["Summary"]
    assert "no significant gain in any of the 2 regions, on average over 3 subjects." in summary
    assert "improved" not in summary


def test_a_null_mean_does_not_hide_significant_voxels():
    result = made_up_result(columns(40), gains=0.0)
    result.subjects[0].scores.loc[:2, "q_gain"] = 0.01
    summary = text_by_title(result)["Summary"]
    assert re.search(
        "no significant gain, on average over targets.* 3 of 40 targets had a significant", summary
    )


def test_one_region_without_layers_or_geometry():
    text = text_by_title(made_up_result(columns(1), layers=()))
    assert list(text) == ["Summary", "Regions", "Predicted and recorded", "Excluded or changed", "Methods"]
    assert "the surprisal of some/model" in text["Summary"]
    assert "layer" not in (text["Summary"] + text["Methods"]).lower()


@pytest.mark.parametrize(("size", "n_subjects", "painted", "megabytes"), [(2, 1, False, 3), (4, 50, True, 4)])
def test_large_results_give_small_pages(size, n_subjects, painted, megabytes):
    names = [f"7Networks_LH_Default_PFC_{k}" for k in range(200)]
    result = made_up_result(
        mni_space(size), names, n_subjects, gains=np.linspace(0, 0.3, 200), painted=painted
    )
    page = render_page("Large", encoding_sections(result))
    assert len(page) < megabytes * 1e6
    assert all(f">{name}<" in page for name in names)
    assert ("47 more subjects are not drawn" in page) == (n_subjects == 50)


def test_every_figure_of_simulated_data_says_so_and_pages_repeat_exactly():
    result = made_up_result(mni_space(), ["a", "b"], 2)
    page = render_page("A", encoding_sections(result, simulated=True))
    assert page.count("<img") == page.count('alt="Simulated data.') == 6
    assert "to simulated fMRI data" in page
    assert page == render_page("A", encoding_sections(result, simulated=True))


def test_exclusions_are_listed_once_with_their_subjects():
    exclusions = [Exclusion(name, "run 2", "It is short.") for name in ("s0", "s1", "s1")]
    result = replace(made_up_result(columns(1)), exclusions=(Exclusion("s33", "all", "Empty."), *exclusions))
    assert text_by_title(result)["Excluded or changed"].endswith("s33allEmpty. s0, s1run 2It is short.")


@pytest.mark.parametrize(
    ("n_test", "settings", "present", "absent"),
    [
        (
            1,
            {"layers": [2], "context": 32},
            ["1 test run was held out", "Layer 2 was used", "at most 32 tokens", "2, 4, 6 and 8 s"],
            ["√2", "canonical", "urprisal", "banded", "ceiling", "Group"],
        ),
        (
            0,
            {"features": ["activations", "surprisal"], "hrf": True, "controls": ["entropy"]},
            ["√2", "Of 4 layers (0 to 3", "canonical", "banded", "“entropy”", "word boundaries"],
            ["Lanczos", "test run"],
        ),
    ],
)
def test_the_methods_follow_a_real_fit(tiny_lm, n_test, settings, present, absent):
    rng = np.random.default_rng(0)
    data = subject([smooth_noise(rng, 120, 3) for _ in range(4)], [story(k) for k in range(4)], n_test)
    model = EncodingModel(tiny_lm, **settings).fit(data)
    methods = words(methods_section(gather([model.result_], "tiny", model.settings), "drift was removed"))
    assert "(4 runs and 480 volumes; TR 2 s). Cleaning: drift was removed." in methods
    assert [phrase for phrase in present if phrase not in methods] == []
    assert [phrase for phrase in absent if phrase in methods] == []


def test_the_methods_say_where_subjects_differ():
    result = made_up_result(columns(1), n_subjects=2)
    subjects = (result.subjects[0], replace(result.subjects[1], tr=1.5, delays=(1.5, 4.5)))
    methods = words(methods_section(replace(result, subjects=subjects)))
    assert "TR 1.5 to 2 s" in methods
    assert re.search(r"2 and 4 s \(for s0\); .* 1.5 and 4.5 s \(for s1\)", methods)
