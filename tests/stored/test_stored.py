"""What any release stored must open, whole, and go on as it would have. Never remake the files."""

import json
from pathlib import Path
from zipfile import ZipFile

import pytest

from latelearn import load
from latelearn.storage.container import FORMAT_VERSION
from tests.kafka.driver import Driver
from tests.stored.make import answer_of

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("format-*/*.zip"))


@pytest.fixture(params=FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def stored(request):
    with ZipFile(request.param) as archive:
        yield archive, json.loads(archive.read("expected.json"))


def test_every_format_version_has_files():
    versions = {f"format-{number + 1}" for number in range(FORMAT_VERSION)}
    assert {path.parent.name for path in FILES} == versions


def test_a_model_file_answers_as_it_did(stored, tmp_path):
    archive, then = stored
    model = load(archive.extract("model", tmp_path))
    for row, expected in zip(then["rows"], then["expected"]["from_file"], strict=True):
        assert answer_of(model, row["features"]) == pytest.approx(expected, abs=1e-4)


def test_a_checkpoint_goes_on_as_it_did_and_its_waiting_rows_meet_their_labels(stored):
    archive, then = stored
    names = [name for name in archive.namelist() if name.startswith("checkpoint/")]
    driver = Driver({name.partition("/")[2].encode(): archive.read(name) for name in names})
    answers, expected = driver.poll(then["rows"], then["labels"]), then["expected"]
    pairs = list(zip(answers, expected["from_checkpoint"], strict=True))
    is_before_imputing = Path(archive.filename).parent.name in ("format-1", "format-2")
    if is_before_imputing and driver.learner.join.limits.label_on_expiry is not None:
        new, old = (
            sum(each["probabilities"]["cat"] for each in side) for side in zip(*pairs, strict=True)
        )
        assert new == pytest.approx(old, rel=0.2)
        pairs = pairs[:1]
    for answer, old in pairs:
        for field in old.keys() & {"probabilities", "interval"}:
            assert answer[field] == pytest.approx(old[field], abs=2e-3)
    report = driver.learner.report()
    assert {name: getattr(report, name) for name in expected["counts"]} == expected["counts"]
    assert (report.overall.accuracy, report.labels_waiting) == (expected["accuracy"], 0)
    comparison = report.challenge.comparison
    assert (comparison and comparison.scores.scored) == expected.get("compared")
