import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from latelearn import backtest
from tests.backtesting.orders import orders

SCRIPT = "<script>"
HOSTILE = "</text></svg><img src=x onerror=a()>$\\x{"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html[html.index("<body") :])
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts += [data.strip()] if data.strip() else []

    def count(self, tag):
        return [name for name, _ in self.tags].count(tag)


def page_of(tmp_path, frame, **settings):
    backtest(frame, id="id", report=tmp_path / "report.html", **settings)
    return Page((tmp_path / "report.html").read_text("utf-8"))


def test_in_a_browser_the_charts_are_there_and_users_text_stays_text(tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser and not os.environ.get("LATELEARN_TEST_REQUIRE_TOOLS"):
        pytest.skip("chromium is not installed")
    frame = orders().rename(columns={"x": SCRIPT, "old": "<b>old"})
    frame["label"] = np.where(frame.label, HOSTILE, "kept")
    frame["shop"] = "<i>" + frame.shop
    settings = {"baseline": "<b>old", "positive": HOSTILE, "entity": "<script>a()</script>"}
    backtest(frame, id="id", model="panel", **settings).report(path := tmp_path / "report.html")

    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    offline += ["--disable-quic", "--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND"]
    own = ["--headless", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}"]
    own += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [browser, *offline, *own, "--enable-logging=stderr", "--dump-dom", path.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    page = Page(shown.stdout)
    assert page.texts[0] == "The model is better than the baseline “<b>old”"
    assert {SCRIPT, f"“{HOSTILE}”"} <= set(page.texts)
    assert "no row had the feature '<script>a()</script>' of --entity" in page.texts
    assert [page.count(tag) for tag in ("svg", "script", "img", "i")] == [8, 0, 0, 0]
    assert "CONSOLE" not in shown.stderr  # where it tells of anything that it refused to load
    links = [v for _, own in page.tags for k, v in own.items() if k.endswith(("href", "src"))]
    assert all(link.startswith("#") for link in links)


def test_the_segment_where_labels_are_noise_is_the_worst_and_a_sample_finds_it_too(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("latelearn.backtesting.report.sample._MOST_ROWS", 2000)
    frame = orders(4000).dropna()
    is_noise = frame.shop == "s5"
    frame["label"] = np.where(is_noise, frame.label_time % 2, frame.x > 1).astype(int)
    page = page_of(tmp_path, frame, ignore="old")
    assert page.texts[0] == "The model is better than guessing"
    assert "from a weighted sample" in page.text
    segment, rows = page.texts[page.texts.index("segment") + 5 :][:2]
    assert (segment, int(rows)) == ("shop is s5", pytest.approx(is_noise.sum(), rel=0.1))


def test_a_leak_puts_the_verdict_in_doubt(tmp_path):
    page = page_of(tmp_path, orders(600).assign(refund=lambda f: 9 * f.label), label="label")
    assert "do not rely on that yet, as “refund” may give the label away" in page.texts[1]
    assert "possible leak: 'refund'" in page.text


@pytest.mark.parametrize(
    ("change", "settings", "expected"),
    [
        (
            {"label": lambda f: f.old * 100 + f.index % 3, "old": lambda f: f.old * 100},
            {"task": "regression", "baseline": "old"},
            "worse than the baseline.*Labels within the 90% interval.*Estimate against label",
        ),
        (
            {"label": lambda f: np.digitize(f.old, [0.3, 0.6]), "old": 2},
            {"baseline": "old"},
            "better than the baseline.*by class.*baseline's recall",
        ),
        ({"old": "approve"}, {"baseline": "old"}, "than guessing.*nor one of the labels"),
        ({"label": 1}, {}, "all labels are the same"),
        ({}, {"delay": "never"}, "There is no verdict"),
    ],
    ids=["regression", "classes", "no baseline after all", "one class", "no answer"],
)
def test_each_kind_of_run_gets_a_report(tmp_path, change, settings, expected):
    frame = orders(400).assign(**change)
    frame["time"] = pd.to_datetime(frame.time, unit="s")
    assert re.search(expected, page_of(tmp_path, frame, **settings).text, re.DOTALL)
