"""One self-contained HTML page, and the sections, figures and tables that it is made of."""

import base64
import io
import numbers
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd
from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Colours that colour-blind readers can tell apart (Okabe and Ito), and a neutral one for baselines.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
GREY = "#8a919c"
PAGE_INCHES = 9.6
CSS_PIXELS_PER_INCH = 96
DPI = 144
# A longer table scrolls in a box of its own.
SHORT_TABLE_ROWS = 16


@dataclass(frozen=True)
class Section:
    """A part of a page. `title` is plain text; `html` is trusted markup, so make it with `render_section`."""

    title: str
    html: str


def titled(prefix: str, sections: Sequence[Section]) -> list[Section]:
    """The sections of one analysis, for a page that holds several."""
    return [Section(f"{prefix}: {section.title}", section.html) for section in sections]


def number(value: Any, spec: str = ".3f") -> str:
    """A number as the page shows it. Missing is ``n/a``; the spec ``p`` suits p- and q-values."""
    if pd.isna(value):
        return "n/a"
    if spec == "p":
        return f"{value:.3f}" if value >= 0.001 else f"{value:.0e}" if value >= 1e-15 else "<1e-15"
    return format(value, spec)


def stated(p: float) -> str:
    """What follows "p" in a sentence: ``= 0.012`` or ``< 1e-15``."""
    text = number(p, "p")
    return f"< {text[1:]}" if text.startswith("<") else f"= {text}"


def count(n: int, noun: str, plural: str | None = None) -> str:
    """``1 voxel`` or ``1,200 voxels``."""
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("brainlm.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(number=number, stated=stated, count=count)
_TEMPLATES.globals["version"] = version("brainlm")


def render(template: str, /, **context: Any) -> Markup:
    """Fills a file of ``templates/``. Text is escaped. The filters are `number`, `stated`, `count`."""
    return Markup(_TEMPLATES.get_template(template).render(**context))


def render_section(title: str, template: str, /, **context: Any) -> Section:
    """A section whose body is a filled template. The page adds the heading; use ``<h3>`` below it."""
    return Section(title, render(template, **context))


def new_figure(width: float = PAGE_INCHES, height: float = 3.2) -> "Figure":
    """An empty figure, in inches, that pyplot does not know of. The default width fills the page."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=DPI, layout="constrained")


def figure_html(figure: "Figure", alt: str, caption: str = "", *, simulated: bool = False) -> Markup:
    """A figure as an inline image. With `simulated`, the image itself says so, wherever it is pasted."""
    from matplotlib.text import Text

    # Only logarithmic tick labels need mathtext; in any other text a $ is a dollar.
    logarithmic = set()
    for axes in figure.axes:
        axes.spines[[side for side in ("top", "right") if side in axes.spines]].set_visible(False)
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() != "linear":
                logarithmic.update(axis.findobj(Text))
    for text in set(figure.findobj(Text)) - logarithmic:
        text.set_parse_math(False)
    if simulated:
        figure.suptitle("Simulated data", x=0.995, ha="right", size=8, weight="bold", color="#9a5b00")
    png = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(png, format="png", dpi=DPI, metadata={"Software": None})
    return render(
        "figure.html",
        png=base64.b64encode(png.getvalue()).decode(),
        width=round(figure.get_figwidth() * CSS_PIXELS_PER_INCH),
        alt=f"Simulated data. {alt}" if simulated else alt,
        caption=caption,
    )


def table_html(
    table: pd.DataFrame,
    caption: str = "",
    *,
    headers: Mapping[str, str] | None = None,
    formats: Mapping[str, str] | None = None,
    bold: Sequence[bool] | None = None,
) -> Markup:
    """A table without its index.

    `headers` renames columns and `bold` marks rows. `formats` gives columns a spec for `number`. By default
    integers are whole, the columns p, q, p_* and q_* are p-values, and other numbers have three decimals.
    """

    def cell(column: str, value: Any) -> str:
        if not isinstance(value, numbers.Real) or isinstance(value, bool):
            return "n/a" if pd.isna(value) else str(value)
        fractional = "p" if column.split("_")[0] in ("p", "q") else ".3f"
        default = ",d" if isinstance(value, numbers.Integral) else fractional
        return number(value, (formats or {}).get(column, default))

    columns = [str(column) for column in table.columns]
    return render(
        "table.html",
        caption=caption,
        headers=[(headers or {}).get(column, column) for column in columns],
        numeric=[pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes],
        rows=[list(map(cell, columns, row)) for row in table.itertuples(index=False)],
        bold=[False] * len(table) if bold is None else list(bold),
        long=len(table) > SHORT_TABLE_ROWS,
    )


def render_page(title: str, sections: Sequence[Section], *, simulated: bool = False) -> str:
    """The whole page. It needs no network and no other file, and the same input gives the same bytes."""
    return str(render("page.html", title=title, sections=sections, simulated=simulated))
