import json
import os
import re
import shutil
import subprocess
import threading

import numpy as np
import pytest

from brainlm.report.encoding import encoding_sections
from brainlm.report.page import render_page
from tests.results import made_up_result, millimetres, mni_space

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

HOSTILE = "</script><script>throw 1</script> $x_{$"
# Uses the viewer as a reader would, and logs what the page then shows.
PROBE = """<script>
addEventListener("load", async () => {
  const one = (name) => document.querySelector(name);
  while (!one(".viewer").dataset.ready) await new Promise((wake) => setTimeout(wake, 20));
  const point = (canvas, type, x, y, more) => {
    const box = canvas.getBoundingClientRect();
    const place = { clientX: box.left + x * box.width, clientY: box.top + y * box.height };
    canvas.dispatchEvent(new PointerEvent(type, { ...place, ...more }));
    return one("output").textContent;
  };
  const axial = one(".slices canvas:last-child"), cortex = one(".cortex");
  const seen = {
    peak: one("output").textContent,
    right: point(axial, "pointerdown", 0.7, 0.5, { buttons: 1 }),
    left: point(axial, "pointerdown", 0.3, 0.5, { buttons: 1 }),
    surface: point(cortex, "pointermove", 0.25, 0.5),
    turned: point(cortex, "pointermove", 0.25, 0.5, { buttons: 1, movementX: 60 }),
    broken: [...document.images].filter((image) => !image.naturalWidth || !image.alt).length,
    fetched: performance.getEntriesByType("resource").length,
    overflow: document.documentElement.scrollWidth > innerWidth,
    deadLinks: [...document.links].filter((link) => !one(link.hash)).length,
  };
  one("select").selectedIndex = 1;
  one("select").dispatchEvent(new Event("change"));
  seen.r = one("output").textContent;
  console.log(JSON.stringify(seen));
});
</script>"""


def first_console_message(page, folder):
    """What the page logs first, be that the probe's findings or an error."""
    (folder / "page.html").write_text(page, encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update enable-logging=stderr window-size=1200,900"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    command.append((folder / "page.html").as_uri())
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as browser:
        deadline = threading.Timer(120, browser.terminate)
        deadline.start()
        line = next((line for line in browser.stderr if "CONSOLE" in line), "")
        deadline.cancel()
        browser.terminate()
    return line


def test_the_viewer_reads_the_map_offline(tmp_path):
    space = mni_space()
    # On this grid the first targets are the rightmost.
    result = made_up_result(space, ["right side", HOSTILE], gains=0.0)
    [subject] = result.subjects
    place = millimetres(space)
    subject.scores["r_gain"] = np.where(place[:, 0] < 0, 0.2, -0.1)
    subject.scores.loc[(place == [-42, 18, 12]).all(axis=1), "r_gain"] = 0.4
    subject.scores["r"] = 0.5
    subject.scores["q_gain"] = 0.01
    page = render_page("Report", encoding_sections(result))
    assert not re.search("https?://", page)

    message = first_console_message(page + PROBE, tmp_path)
    assert '"{"peak"' in message
    seen = json.loads(message[message.index("{") : message.rindex("}") + 1])
    where, region, value = seen["peak"].split("  ·  ")
    np.testing.assert_allclose(json.loads(f"[{where.removesuffix(' mm')}]"), [-42, 18, 12], atol=3)
    assert (region, value) == (HOSTILE, "≈ 0.40")
    assert seen["right"].endswith("right side  ·  ≈ -0.10")
    assert re.fullmatch(r"-\d.*≈ 0.20", seen["left"])
    assert re.fullmatch(r"left vertex \d+.*≈ 0.20", seen["surface"])
    assert seen["turned"] != seen["surface"]
    assert seen["r"].endswith("≈ 0.50")
    assert [seen[key] for key in ("broken", "fetched", "overflow", "deadLinks")] == [0, 0, False, 0]
