"""What an analysis left out or changed."""

from collections.abc import Iterable

import pandas as pd

from brainlm.data.run import Exclusion
from brainlm.report.page import Section, render_section, table_html


def exclusions_section(exclusions: Iterable[Exclusion]) -> Section:
    """One row for each thing and reason, with all the subjects that it applies to."""
    subjects: dict[tuple[str, str], list[str]] = {}
    for each in dict.fromkeys(exclusions):
        subjects.setdefault((each.what, each.why), []).append(each.subject)
    rows = [(", ".join(names), what, why) for (what, why), names in subjects.items()]
    table = table_html(pd.DataFrame(rows, columns=["Subjects", "What", "Why"])) if rows else ""
    return render_section("Excluded or changed", "exclusions.html", table=table)
