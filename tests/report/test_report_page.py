"""The report, as a real browser shows it."""

import base64
import shutil
import warnings
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from sklearn.base import clone

from spinn_keras import report
from spinn_keras.analysis.results import Evaluation, Metric

SCRIPT = "<script>alert(1)</script>"
PHONE, LAPTOP = {"width": 360, "height": 700}, {"width": 1280, "height": 650}
R2 = Metric("R²", True, 0.9124, 0.7106, -0.0042, 0.0131, 0.03)
TESTED = Evaluation("test", 1200, 1, (R2, Metric("MSE", False, 21e4, 69e4, 24e5, 3e4, 7e4)), 7, 9)
# Chromium calls home unless it is told not to.
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def tab():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("There is no chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=OFFLINE).new_page()


@pytest.fixture
def show(tab, tmp_path):
    """Writes a report and opens it on a phone. Any page must be quiet, whole and narrow enough."""
    path, events = tmp_path / "report.html", []
    listeners = {
        "request": lambda request: events.append(request.url),
        "console": lambda message: events.append(message.text),
        "pageerror": lambda error: events.append(error),
        "dialog": lambda dialog: (events.append(dialog.message), dialog.dismiss()),
    }

    def write_and_open(estimator, **contents):
        with warnings.catch_warnings(action="error"):
            report.write_report(path, estimator, **contents)
        tab.set_viewport_size(PHONE)
        tab.goto(path.as_uri())
        assert [each for each in events if not str(each).startswith("data:")] == [path.as_uri()]
        assert tab.evaluate("document.scripts.length") == 0
        assert tab.evaluate("[...document.images].every(each => each.naturalWidth && each.alt)")
        assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        return tab

    for name, listener in listeners.items():
        tab.on(name, listener)
    yield write_and_open
    for name, listener in listeners.items():
        tab.remove_listener(name, listener)


@pytest.fixture(scope="module")
def figures(regressor, table):
    with warnings.catch_warnings(action="error"):
        return report.figures(regressor, table[0])


def alts(page):
    return " | ".join(page.evaluate("[...document.images].map(each => each.alt)"))


def test_the_answer_is_on_the_first_screen(show, regressor, figures, stability):
    page = show(regressor, evaluation=TESTED, stability=stability, figures=figures)
    answer = page.inner_text("#performance")
    assert TESTED.verdict in answer and TESTED.basis in answer and "ptimistic" not in answer
    cards = [" ".join(card.split()) for card in page.locator(".scores div").all_inner_texts()]
    assert cards == [
        "Model 0.912 ± 0.013 7 features",
        "Linear lasso 0.711 9 features",
        "Constant −0.004 no features",
    ]
    for screen in (PHONE, LAPTOP):
        page.set_viewport_size(screen)
        for part in ("#performance", ".features tbody tr:nth-child(3)"):
            box = page.locator(part).bounding_box()
            assert box["y"] + box["height"] <= screen["height"]


def test_the_table_ranks_features_with_their_frequencies(show, regressor, figures, stability):
    page = show(regressor, stability=stability, figures=figures)
    markers = np.delete(regressor.feature_importances_, 5)
    rows = [row.split("\t") for row in page.locator(".features tbody tr").all_inner_texts()]
    assert rows[0] == ["1", SCRIPT, f"{markers[0] / markers.sum():.0%}", "98%"]
    frequencies = {row[1]: row[3] for row in rows}
    assert len(frequencies) == regressor.get_support().sum()
    assert [frequencies[name] for name in ("$x^$", "_under", "age kept")] == ["40%", "0%", "–"]
    certainty = page.inner_text("#certainty")
    assert "2 features are stable" in certainty and "at most 0.89" in certainty
    assert "Stable, but not in the model: <i>absent." in certainty
    assert "In the model, but not stable: " in certainty and stability.assumptions in certainty


def test_users_text_stays_text(show, regressor, figures):
    markup = '"><img src=x onerror=alert(1)></title>{{ 7 * 7 }}'
    page = show(regressor, title=markup, notes=[markup], figures=figures)
    assert page.title() == page.inner_text("h1") == page.inner_text("#notes li") == markup
    assert f"as {SCRIPT} varies" in alts(page)
    source = page.locator("img[alt^='Map']").get_attribute("src")
    drawn = set(ElementTree.fromstring(base64.b64decode(source.split(",")[1])).itertext())
    assert {SCRIPT, "$x^$", "年齢", "site=$b$"} < drawn


def test_the_tuning_score_is_called_optimistic(show, old):
    page = show(old)
    shown = float(page.inner_text(".ours b"))
    assert shown == pytest.approx(-old.best_score_, abs=0.06)
    assert all(word in page.inner_text(".caution") for word in ("Optimistic", "outer", "analyse"))
    assert "--stability" in page.inner_text("#certainty")
    assert alts(page).count("Validation MSE") == page.locator("img").count() == 2


def test_a_weak_and_optimistic_result_is_not_dressed_up(show, regressor, figures):
    weak = replace(TESTED, method="tuning", metrics=(replace(R2, network=0.01, lasso=0.0),))
    page = show(regressor, evaluation=weak, figures=figures)
    assert "does not clearly beat having no features" in page.inner_text("#performance .lead")
    assert weak.basis in page.inner_text(".caution")


def test_an_interaction_is_shown_only_if_there_is_one(show, regressor, table, figures):
    assert set(figures["interaction"]["pair"]) == {"_under", "$x^$"}
    assert figures["interaction"]["picture"] is not None
    page = show(regressor, X=table[0].assign(_under=1.0), title="One factor of it is constant")
    assert "next to no interaction" in page.inner_text("#effects")
    assert "together" not in alts(page)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("linear_classifier", "$mid$ _low high"),
        ("two_targets", "Predicting grams, metres"),
        ("cox", "Median risk"),
        ("cox", "additive model with no hidden units"),
        ("empty", "This is the empty model"),
        ("empty", "None of the 10 features was selected"),
    ],
)
def test_each_kind_of_model(show, request, table, model, expected):
    page = show(request.getfixturevalue(model), X=table[0])
    assert expected in " ".join(page.inner_text("main").split())


def test_the_settings_are_all_listed_and_explained(show, regressor, figures):
    page = show(regressor, figures=figures)
    rows = [row.split("\t") for row in page.locator(".settings tbody tr").all_inner_texts()]
    assert [name for name, _, _ in rows] == list(regressor.best_params_)
    assert rows[-2][:2] == ["direct", "False"] and "ridge" in rows[-1][2]
    assert "neural network" in page.inner_text("#model") and "Feng" in page.inner_text("#settings")


def test_a_long_list_is_folded_on_screen_and_whole_in_print(show, two_targets, table):
    noise = np.random.default_rng(1).normal(size=(7, 90))
    X = table[0].assign(**dict(zip("abcde", noise, strict=False)))
    page = show(clone(two_targets).set_params(strength=0.0).fit(X, noise[5:].T))
    rows = page.locator(".features tbody tr").filter(visible=True)
    assert rows.count() == 10 and "other 5 features" in page.inner_text("summary")
    page.emulate_media(media="print")
    printed = page.inner_text("#features").count("%\n")
    page.emulate_media(media="screen")
    assert printed == 15


def test_the_users_matplotlib_settings_neither_change_it_nor_are_changed(old, tmp_path):
    report.write_report(tmp_path / "plain.html", old)
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        before = dict(matplotlib.rcParams)
        report.write_report(tmp_path / "styled.html", old)
        assert dict(matplotlib.rcParams) == before
    assert (tmp_path / "plain.html").read_bytes() == (tmp_path / "styled.html").read_bytes()
