import numpy as np
import pytest

from latelearn.errors import DataError
from latelearn_producers.data import open_data
from latelearn_producers.payments import payments
from latelearn_producers.play import play
from latelearn_producers.settings import Reading, Scenario


def table(labels):
    return "a;label\n" + "".join(f"1;{label}\n" for label in labels)


@pytest.mark.parametrize(
    ("cells", "flag", "labels", "message"),
    [
        (["+", "-"], None, ["+", "-"], "'-' is read as a class"),
        (["EU", "NA"], None, ["EU", "NA"], "--missing-label=NA"),
        (["EU", "NA", "APAC"], None, ["EU", "NA", "APAC"], "'NA' is read as a class"),
        (["0", "1", "NA"], None, [0, 1, None], "'NA' is read as no label"),
        (["yes", "no", "-"], None, ["yes", "no", None], "--missing-label ''"),
        (["YES", "NO", "NA"], None, ["YES", "NO", None], "'NA' is read as no label"),
        (["EU", "NA", "-1"], "NA,-1", ["EU", None, None], None),
        (["yes", "no", "NA", ""], "", ["yes", "no", "NA", None], None),
    ],
)
def test_a_label_that_may_mean_missing_gets_a_message_and_a_choice(
    read, caplog, cells, flag, labels, message
):
    assert [label for _, label in read(table(cells), missing_label=flag)] == labels
    assert message in caplog.text if message else not caplog.text


def test_a_target_is_a_number_however_it_is_written(tmp_path, caplog):
    (path := tmp_path / "a.csv").write_text(table(["12,5", "3", "NA", "", "1.000,25", "-1.000 €"]))
    labels = open_data(path, regression=True).whole().labels
    assert repr(labels) == "[12.5, 3.0, None, None, 1000.25, -1000.0]"
    assert not caplog.text


@pytest.mark.parametrize("cell", ["soon", "inf", "true", "$5k", "3 days"])
def test_a_target_that_is_not_a_finite_number_is_named_by_line(tmp_path, cell):
    (path := tmp_path / "a.csv").write_text(table(["1.5", cell]))
    with pytest.raises(DataError, match="line 3: the label"):
        open_data(path, regression=True).whole()


def test_a_rows_due_time_goes_with_it_through_every_pass(opened):
    source = opened("t,by,a,label\n10,15,1,0\n20,,2,1\n", time="t", due="by")
    scenes = play(source, Scenario(limit=4), loop=True)
    due = np.concatenate([scene.rows.due for scene in scenes])
    np.testing.assert_array_equal(due, [15, np.nan, 35, np.nan])


@pytest.mark.parametrize("expected", [False, True])
def test_labels_for_positives_alone_draw_no_advice_to_shuffle(opened, caplog, expected):
    list(play(opened(table([1, ""] * 200)), Scenario(), positives_only=expected))
    assert "--shuffle" not in caplog.text
    assert ("--label-on-expiry" in caplog.text) != expected


def test_payments_label_only_their_rare_frauds_and_within_thirty_days():
    size = 60_000
    stream, truth = payments(1, size).whole(), payments(1, size, every_label=True).whole()
    assert stream.labels == [label or None for label in truth.labels]
    np.testing.assert_array_equal(stream.features.value, truth.features.value)
    days = stream.waits[~np.isnan(stream.waits)] / 86400
    assert len(days) == sum(truth.labels) == pytest.approx(0.005 * size, rel=0.3)
    assert (days.max() < 30, (days < 14).mean() > 0.85, np.median(days) > 3) == (True,) * 3


def test_a_short_stream_of_payments_is_the_start_of_a_long_one():
    short = open_data("synthetic-payments", Reading(), 2).resized(100).whole()
    long = payments(2, 9000).whole()
    assert short.features.to_dicts() == long.features.between(0, 100).to_dicts()
    assert (np.diff(long.times) >= 0).all()
