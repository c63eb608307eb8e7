"""Checkpoints of format 1 whose joins are in every state. The file is never remade.

Row i came at NOW - 200 + i, for i up to 99, and waits for 50 seconds, unless a test says otherwise.
"""

from pathlib import Path
from zipfile import ZipFile

from tests.kafka.driver import NOW, Driver, label, row

FILE = Path(__file__).parent / "format-1" / "joins" / "checkpoints.zip"


def stored(case):
    with ZipFile(FILE) as archive:
        names = [name for name in archive.namelist() if name.startswith(f"{case}/")]
        return {name.partition("/")[2].encode(): archive.read(name) for name in names}


def counts(driver, *names):
    return [getattr(driver.learner.report(), name) for name in names]


def test_waiting_rows_early_labels_and_finished_ids_all_survive():
    driver = Driver(stored("mixed"))
    assert counts(driver, "rows", "labels", "rows_waiting", "labels_waiting") == [101, 21, 46, 2]
    scored = driver.learner.report().overall.scored
    labels = [label(id_, NOW - 98) for id_ in ("57", "80", "3", "4")]
    driver.poll([row("early", NOW - 99), row("quiet", NOW - 99), row("z", NOW - 97)], labels)
    # Format 1 did not store a finished row's label, so another cannot be known for a repeat.
    assert counts(driver, "labels", "corrections_unmatched", "labels_orphaned") == [25, 1, 1]
    assert driver.learner.report().overall.scored == scored + 3
    assert driver.learner.predictor.schema.classes == ["up", "down", "sideways", 7]


def test_the_next_checkpoint_needs_no_old_change_and_can_still_fall_back_to_format_1():
    driver = Driver(stored("mixed"))
    driver.poll([row("z", NOW - 99)])
    newest = [key for key in driver.checkpoint() if b"/state/" in key]
    assert Driver(dict(driver.checkpoints)).learner.report() == driver.learner.report()
    damaged = Driver(driver.checkpoints | dict.fromkeys(newest, b"?"))
    assert counts(damaged, "rows", "rows_waiting") == [101, 46]


def test_a_clock_that_was_stored_a_year_ahead_recovers():
    driver = Driver(stored("year-ahead"))
    driver.poll([row("b", NOW), row("c", NOW + 2)], [label("b", NOW + 1)])
    assert counts(driver, "labels", "rows_expired_by_age") == [1, 1]  # that one expired before


def test_rows_that_waited_to_be_labelled_on_expiry_still_get_their_label_or_that_one():
    driver = Driver(stored("on-expiry"))
    scored = driver.learner.report().overall.scored
    driver.poll(
        [row(str(i), NOW - 200 + i) for i in range(100, 151)], [label("95", NOW - 99, "fraud")]
    )
    assert counts(driver, "labels", "rows_expired_by_age") == [53 + 1, 44 + 46]
    assert driver.learner.report().overall.scored == scored + 47
