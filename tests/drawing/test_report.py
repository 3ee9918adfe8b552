"""The HTML report, read as text and in a browser."""

import functools
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from drawing.reading import Reading, beside

import paralearn as plr
from paralearn import R
from paralearn._drawing import report
from paralearn._drawing.flow import request_sizes
from paralearn.para import activation, dense

X = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
Y = X[:, :3].argmax(axis=1)
HOSTILE = "<img src=x onerror=alert(1)></title>&amp;\x00\ud800"


@functools.cache
def model():
    f = dense(4, 5) >> activation("tanh", R(5)) >> dense(5, 3)
    trained = plr.Model(plr.Backprop(0.3, "softmax")(f))
    return trained.fit(X, Y, epochs=6, batch_size=20, validation=(X[:20], Y[:20]))


def page(trained=None, **given):
    usual = {
        "title": "A title",
        "facts": ["A fact."],
        "scores": {"Accuracy": "50%"},
        "truth": [0, 0, 0, 1, 2, 2],
        "predicted": [0, 0, 1, 1, 0, 2],
        "labels": ["ant", "bee", "cat"],
        "sample": (X[:8], Y[:8]),
    }
    return report.render(trained or model(), **usual | given)


def figure(text, heading):
    return Reading(re.search(f"<h2>{heading}</h2>.*?(<svg.*?</svg>)", text, re.DOTALL)[1])


def test_the_size_of_a_request_is_the_length_of_its_slope():
    p = model().params
    first, second = (p[name]["weights"] for name in ("dense", "dense_2"))
    hidden = np.tanh(X[:8] @ first["W"] + first["b"])
    odds = np.exp(hidden @ second["W"] + second["b"])
    slopes = [odds / odds.sum(axis=1, keepdims=True) - np.eye(3)[Y[:8]]]
    slopes.append(slopes[-1] @ second["W"].T)
    slopes.append(slopes[-1] * (1 - hidden**2))
    slopes.append(slopes[-1] @ first["W"].T)
    expected = [np.sqrt((slope**2).sum(axis=1).mean()) for slope in reversed(slopes)]
    text = page()
    shown = re.findall(r'<td class="number">(.*?)</td>', text)
    np.testing.assert_allclose(np.array(shown, float), expected, rtol=5e-3)
    on_wires = np.array(figure(text, "The model").texts("asked"), float)
    np.testing.assert_allclose(sorted(on_wires), sorted(expected), rtol=5e-2)


def test_on_a_set_it_is_the_share_of_rows_that_ask_for_a_change():
    word = plr.Set("word")
    f = plr.Learner(word, word, implement=lambda p, a: a.upper())
    assert request_sizes(f, {}, list("abcd"), list("ABCX")) == {0: 0.0, 1: 0.25}


def test_the_confusion_matrix_counts_true_classes_by_row():
    matrix = figure(page(), "Confusion matrix")
    cells = {a.tip: a for a in matrix.areas if a.tip}
    assert list(cells) == [
        "ant, predicted as ant: 2 of 3",
        "ant, predicted as bee: 1 of 3",
        "bee, predicted as bee: 1 of 1",
        "cat, predicted as ant: 1 of 2",
        "cat, predicted as cat: 1 of 2",
    ]
    first, second, *_ = cells.values()
    assert first.top == second.top and first.left < second.left
    assert matrix.texts("note") == ["correct", "67%", "100%", "50%"]


def test_of_many_classes_the_most_confused_are_shown():
    truth = np.repeat(np.arange(500), 4)
    predicted = np.where(truth == 444, 333, truth)
    text = page(truth=truth, predicted=predicted, labels=[f"c{i}" for i in range(500)])
    matrix = figure(text, "Confusion matrix")
    assert "c444, predicted as c333: 4 of 4" in [a.tip for a in matrix.areas]
    assert matrix.width < 1000 and "Of 500 classes, these 30" in text
    assert "<td>c444</td><td>c333</td>" in text


def test_the_curves_follow_the_history():
    curves = figure(page(), "Learning curves")
    for style, key in (("right", "loss"), ("wrong", "validation_loss")):
        losses = [record[key] for record in model().history]
        heights = [float(e.get("cy")) for e in curves.find("circle", style)]
        assert np.corrcoef(losses, heights)[0, 1] < -0.9999
    assert "No epoch has finished" in page(plr.Model(model().learner))


def test_residuals_lie_where_the_axes_say():
    plot = figure(page(truth=[13, 18, 30], predicted=[10, 20, 30], labels=None), "Residuals")
    ticks = {(e.get("text-anchor"), e.text): e for e in plot.find("text", "note")}
    for dot, x, y in zip(plot.find("circle"), ("10", "20", "30"), ("2", "−2", "0"), strict=True):
        assert dot.get("cx") == ticks["middle", x].get("x")
        above = float(ticks["end", y].get("y")) - 3.6 - float(dot.get("cy"))
        assert above > 20 if x == "10" else abs(above) < 0.2  # The first misses by 3.


@pytest.mark.parametrize(
    ("truth", "predicted", "words", "dots"),
    [
        ([], [], "0 test rows", 0),
        ([5.0], [5.0], "1 test row.", 1),
        ([1e300, -1e-300], [1e300, 0], "2 test rows", 2),
        ([1, np.nan, 2], [1, 1, np.inf], "Left out as not finite: 2", 1),
        (np.arange(9000.0), np.zeros((9000, 1)), "shows 2,000, which include the worst", 2000),
    ],
)
def test_awkward_residuals(truth, predicted, words, dots):
    text = page(truth=truth, predicted=predicted, labels=None)
    section = re.search("<h2>Residuals.*?</section>", text, re.DOTALL)[0]
    assert words in section and section.count("<circle") == dots and "nan" not in section


def test_rows_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="6 true values, but 2 predicted"):
        page(predicted=[0, 1])
    with pytest.raises(ValueError, match="the true class of row 1, 3, is not one of 3"):
        page(truth=[0, 3], predicted=[0, 1])


def hostile_page():
    labels = [HOSTILE, "W" * 60, "日本語のとても長いラベルの名前です"]
    return page(title=HOSTILE, facts=[HOSTILE], scores={HOSTILE: HOSTILE}, labels=labels)


def test_the_page_is_self_contained_and_text_stays_text():
    text = hostile_page()
    assert text.encode().count(b"&lt;img src=x onerror=alert(1)&gt;&lt;/title&gt;&amp;amp;") >= 6
    assert not re.search(r"<(img|script|link)|href=|url\(|@import|\x00", text)


MEASURE = """<script>onload = () => {
const faults = [], fault = (what, text) => faults.push(what + ": " + text.textContent);
const within = (a, b) => a.left >= b.left - .5 && a.right <= b.right + .5
  && a.top >= b.top - .5 && a.bottom <= b.bottom + .5;
const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
  && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 5;
const area = element => element.getBoundingClientRect();
for (const svg of document.querySelectorAll("svg")) {
  const texts = [...svg.querySelectorAll("text")];
  const boxes = [...svg.querySelectorAll("rect:not(.p-paper, .p-frame, .p-inner)")].map(area);
  texts.forEach((text, i) => {
    if (!within(area(text), area(svg))) fault("cut off", text);
    if (text.matches(".p-name") && !boxes.some(box => within(area(text), box)))
      fault("out of its box", text);
    if (texts.slice(0, i).some(other => meet(area(text), area(other)))) fault("overlaps", text);
  });
}
if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
document.body.dataset.found = JSON.stringify({
  faults, title: document.title, images: document.images.length,
  headings: [...document.querySelectorAll("h2")].map(h => h.textContent),
  figures: [...document.querySelectorAll("svg")].filter(svg => area(svg).height > 50).length,
  page: getComputedStyle(document.querySelector("section")).backgroundColor,
  paper: getComputedStyle(document.querySelector(".p-paper")).fill,
});
}</script>"""


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "colour"), [(1, "rgb(255, 255, 255)"), (0, "rgb(20, 24, 31)")])
def test_chromium_shows_the_report_with_all_text_in_place(tmp_path, scheme, colour):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    names = ["W" * 70, "m" * 25, "ЖШЩ" * 9, "日本語" * 9, "the encoder of the left eye", "@%" * 20]
    awkward = beside([plr.Backprop()(dense(2, 2, name=n)).named(n) for n in names]).freeze(names[1])
    extra = f"<section><figure>{plr.draw(awkward, requests=True).svg}</figure></section>"
    # The page forbids scripts, so the one that measures it has to come before that rule.
    text = hostile_page().replace("<head>", f"<head><meta charset=utf-8>{MEASURE}")
    path = tmp_path / "report.html"
    path.write_text(text.replace("</main>", f"{extra}</main>"), encoding="utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--blink-settings=preferredColorScheme={scheme}",
        f"--window-size={1100 if scheme else 500},900",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = [browser, *flags, "--dump-dom", path.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    assert json.loads(html.unescape(re.search('data-found="(.*?)"', dom)[1])) == {
        "faults": [],
        "title": "<img src=x onerror=alert(1)></title>&amp;\\x00\\ud800",
        "images": 0,
        "headings": [
            "The model",
            "Learning curves",
            "Confusion matrix",
            "Requests",
            "Data and training",
        ],
        "figures": 4,
        "page": colour,
        "paper": colour,
    }
