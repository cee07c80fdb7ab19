import numpy as np
import pandas as pd
import pytest

from brainlm.report.page import Section, figure_html, new_figure, number, render_page, table_html

HOSTILE = r"<script>alert(1)</script> $\nosuch{$ 语言"


def labelled_figure():
    figure = new_figure(5, 2)
    axes = figure.subplots()
    axes.barh([HOSTILE, "b"], [1, 100], label=HOSTILE)
    axes.set(xscale="log", title=HOSTILE)
    axes.legend()
    return figure


@pytest.mark.filterwarnings("ignore:constrained_layout", "error:Glyph")
def test_labels_stay_text_and_the_page_is_reproducible():
    def page():
        table = table_html(pd.DataFrame({HOSTILE: [HOSTILE]}), HOSTILE)
        return render_page(
            HOSTILE, [Section(HOSTILE, figure_html(labelled_figure(), HOSTILE, HOSTILE) + table)]
        )

    html = page()
    assert "<script>" not in html
    assert html.count("&lt;script&gt;alert") == 9
    assert html == page()


def test_simulated_data_is_labelled_on_the_page_and_in_the_image():
    assert "Simulated data." in render_page("A", [], simulated=True)
    assert "imulated" not in render_page("A", [])
    figure = new_figure(2, 1)
    assert 'alt="Simulated data. Bars"' in figure_html(figure, "Bars", simulated=True)
    assert figure.get_suptitle() == "Simulated data"


def test_table_cells():
    table = pd.DataFrame({"name": ["01"], "n": [1200], "r": [0.12345], "p_gain": [2e-5], "ceiling": [np.nan]})
    html = table_html(table, headers={"n": "Voxels"}, bold=[True])
    assert '<td class="text">01</td><td>1,200</td><td>0.123</td><td>2e-05</td><td>n/a</td>' in html
    assert ">Voxels<" in html
    assert 'class="bold"' in html


def test_a_p_value_is_never_shown_as_zero():
    assert [number(p, "p") for p in (0.5, 0.0004, 0.0)] == ["0.500", "4e-04", "<1e-15"]
