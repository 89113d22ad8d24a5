import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from tenfill.report import evaluate
from tenfill.report.page import render_page, write_page

SECTIONS = ["methods", "missing", "series", "predictions", "coverage", "slices", "factors", "outliers"]

# The page allows no script, so a second page frames it and reports what the browser made of it.
INSPECTOR = """<!DOCTYPE html><meta charset="utf-8"><pre></pre>
<iframe src="page.html" width="1100" height="800"></iframe><iframe src="page.html" width="390"></iframe>
<script>
onload = () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  const phone = frames[1].document.documentElement;
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title,
    sections: all("section").map((section) => section.id),
    heights: all("figure > svg").map((svg) => svg.getBoundingClientRect().height),
    injected: all("script, img, b, i, [onerror]").length,
    links: all("[href], [src], [*|href]").flatMap((node) =>
      [...node.attributes].filter((a) => /href|src/.test(a.name)).map((a) => a.value.slice(0, 14))),
    cells: all("td").map((cell) => cell.textContent),
    drawn: all("svg text").map((text) => text.textContent),
    clipped: all("svg text").filter((text) => {
      const own = text.getBoundingClientRect(), box = text.closest("svg").getBoundingClientRect();
      return own.left < box.left - 3 || own.right > box.right + 3;
    }).map((text) => text.textContent),
    overflow: phone.scrollWidth - phone.clientWidth,
  });
};
</script>"""


@pytest.fixture(scope="module")
def seen(evaluation, tmp_path_factory):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        pytest.skip("no Chromium on PATH")
    folder = tmp_path_factory.mktemp("page")
    write_page(evaluation, folder / "page.html")
    (folder / "inspector.html").write_text(INSPECTOR)
    command = [
        browser,
        *["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"],
        *["--disable-background-networking", "--disable-component-update", "--allow-file-access-from-files"],
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
        f"--user-data-dir={folder / 'profile'}",
        "--dump-dom",
        (folder / "inspector.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))


def test_the_browser_draws_every_plot_whole(seen):
    assert seen["sections"] == SECTIONS
    assert len(seen["heights"]) == 7
    assert min(seen["heights"]) > 150
    assert seen["clipped"] == []
    assert seen["overflow"] == 0


def test_the_page_needs_nothing_outside_itself(seen):
    assert {link for link in seen["links"] if link[0] != "#"} == {"data:image/png"}


def test_labels_stay_text_in_the_browser(seen):
    assert seen["injected"] == 0
    assert seen["title"] == "Filling in </title><i>$level - tenfill"
    assert "<script>document.title = 'ran'</script>" in seen["cells"]
    for label in ["</svg>", "$x^{$", "=1+1", "\u6771\u4eac & co"]:
        assert label in seen["cells"]
        assert label in seen["drawn"]


def test_the_page_stays_small_for_large_data():
    rng = np.random.default_rng(0)
    X = rng.integers([20_000, 3000, 5], size=(200_000, 3))
    evaluation = evaluate(
        X, rng.standard_t(2, len(X)), methods=["cp"], ordered=[1], rank=4, alpha=1, max_iter=2, init="random"
    )
    page = render_page(evaluation)
    assert page.count("<svg") == 7
    assert len(page.encode()) < 600_000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("shape", "method", "value"),
    [((1, 12), "cp", 0.0), ((2,) * 8, "neighbors", 1e9)],
    ids=["flat", "8 modes"],
)
def test_degenerate_data_still_make_a_page(shape, method, value):
    X = np.indices(shape).reshape(len(shape), -1).T
    page = render_page(evaluate(X, np.full(len(X), value), methods=[method]), "A & B")
    assert re.findall('<section id="(.*?)"', page) == [name for name in SECTIONS if name != "series"]
    assert "<h1>A &amp; B</h1>" in page
    assert not re.search(r">-?(nan|inf)\b", page)
