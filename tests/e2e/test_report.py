"""hone tune --report, as a browser shows it."""

import pytest

from support import Layers, small_cnn

HOSTILE = "<img src=x onerror=alert(1)>'\"&amp;<script>alert(2)<!--" + "W" * 90
HEADINGS = {
    "Latency against tuning time",
    "Predicted against measured",
    "Subgraphs on the roofline of fp32",
    "Time and budget by subgraph",
    "Winning schedules",
}
# The shapes and texts of a chart that stick out of it.
CLIPPED = """[...document.querySelectorAll('svg circle, svg polyline, svg text')].filter(part => {
  const inner = part.getBoundingClientRect(), outer = part.closest('svg').getBoundingClientRect();
  return inner.left < outer.left - 1 || inner.right > outer.right + 1 ||
         inner.top < outer.top - 1 || inner.bottom > outer.bottom + 1;
}).map(part => part.outerHTML)"""
OVERLAPPING = """[...document.querySelectorAll('.mark')].filter((mark, k, all) => {
  const a = mark.getBoundingClientRect();
  return all.slice(k + 1).map(other => other.getBoundingClientRect()).some(
    b => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom);
}).map(mark => mark.outerHTML)"""


@pytest.fixture(scope="module")
def tuned(module_hone):
    model = small_cnn(module_hone.folder / "net.onnx")
    flags = ("--trials", 24, "--threads", 1, "--report", "net.html")
    return module_hone.json("tune", model, "-o", "net.so", *flags), module_hone.folder / "net.html"


def test_the_page_shows_what_the_run_measured(browser, tuned):
    summary, page = tuned
    browser.open(page)
    assert set(browser.texts("h2")) == HEADINGS | {"Time by module"}
    tuned_time, default_time, trials, _ = browser.texts(".figures b")
    for text, field in ((tuned_time, "tuned_ms"), (default_time, "default_ms")):
        number, unit = text.split()
        in_ms = float(number) * {"us": 1e-3, "ms": 1}[unit]
        assert in_ms == pytest.approx(summary[field], rel=0.01)
    assert int(trials) == summary["trials"]
    rows = summary["by_subgraph"]
    assert sorted(browser.texts("td code")) == sorted(row["schedule"] for row in rows)
    assert len(browser.texts("svg")) == 3
    on_the_roofline = browser.texts("circle title")
    assert on_the_roofline
    assert all(
        any(tip.startswith(f"{row['operators']} at {row['nodes'][0]}:") for row in rows)
        for tip in on_the_roofline
    )


@pytest.mark.parametrize(("width", "dark"), [(1200, False), (390, True)])
def test_the_page_fits_a_desk_and_a_phone(browser, tuned, width, dark):
    browser.open(tuned[1], width=width, dark=dark)
    browser.screenshot(f"report-{width}")
    browser.assert_is_plain_and_fits()
    assert browser.evaluate(CLIPPED) == []
    assert browser.evaluate(OVERLAPPING) == []


def test_names_stay_text_and_a_run_without_trials_has_a_page(browser, hone):
    net = Layers()
    hidden = net.dense(net.input(8, 16, name=f"</title>{HOSTILE}"), 16, 16)
    model = net.write(hone.folder / f"{HOSTILE}.onnx", net.op("Relu", hidden, out=f"y{HOSTILE}"))
    hone("tune", model, "-o", "m.so", "--budget", "0s", "--report", "m.html")
    browser.open(hone.folder / "m.html", width=600)
    browser.screenshot("report-hostile")
    assert browser.texts("head title, h1") == [model.name, model.name]
    assert set(browser.texts("h2")) == HEADINGS
    assert not {"nan", "inf", "-nan", "nan%"} & set(
        browser.evaluate("document.body.innerText").split()
    )
    browser.assert_is_plain_and_fits()
