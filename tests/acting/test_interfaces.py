"""The same through a worker's records, files, frames and the Python classes."""

import json

import numpy as np
import pyarrow as pa
import pytest

import latelearn
from latelearn.errors import DataError
from latelearn.formats.features import Features
from latelearn.storage.given import GivenSettings
from tests.acting.payments import Payments
from tests.kafka.driver import Driver, label, row


def table_of(stream, **further):
    columns = {"id": range(len(stream.times)), "time": stream.times, "x": stream.x[:, 0]}
    return pa.table(columns | {"amount": stream.amounts} | further)


def labels_of(stream):
    numbers = range(len(stream.times))
    return pa.table({"id": numbers, "label_time": stream.label_times, "label": 1 * stream.is_fraud})


def backtest(*data, **flags):
    return latelearn.backtest(*data, model="panel", time="time", progress=False, **flags)


@pytest.mark.parametrize("count", [1, 8], ids=["by row", "by column"])
@pytest.mark.parametrize(
    ("reason", "fields"),
    [("bad_weight", {"weight": bad}) for bad in (-1, "heavy", True, [2], 1e13)]
    + [("bad_amount", {"features": {"sum": bad}}) for bad in (-5, "much", [1, 2], {"a": 1}, 1e16)],
)
def test_a_bad_weight_or_amount_is_a_dead_letter(reason, fields, count):
    driver = Driver(given=GivenSettings(spec={"amount": "sum"}))
    good = [row(f"a{n}", n, sum="12.50") | {"weight": 2} for n in range(count)]
    answers = driver.poll([*good, row("bad", 9, sum=1) | fields, row("none", 10, x=1)])
    answers += driver.poll(after=60)
    assert [answer["id"] for answer in answers] == [one["id"] for one in good] + ["none"]
    assert [rejected.error.reason for _, rejected in driver.dead_letters] == [reason]


def test_a_worker_explores_the_rows_that_a_server_would_and_keeps_all_through_a_restart():
    stream, spec = Payments(1500), {"name": "panel", "threshold": 0.2, "explore": 0.5}
    driver = Driver(given=GivenSettings(spec=spec, shape={"baseline_field": "features.old"}))
    rows = [row(str(n), n, x=stream.x[n, 0], old=stream.chances[n]) for n in range(1500)]
    labels = [label(str(n), n + 0.5, int(stream.is_fraud[n])) for n in range(1000)]
    labels.append({"id": "1200", "unknown": True, "time": 1499.5})
    rows[1200]["features"]["x"] = -3.0
    answers = driver.poll(rows, labels) + driver.poll(after=60)
    driver.checkpoint()
    learner = Driver(driver.checkpoints).learner
    report = learner.report()
    assert report == driver.learner.report()
    assert report.rows_explored == sum("explored" in answer for answer in answers) > 30
    assert report.rows_unknown == 1
    assert report.baseline.overall.baseline["roc_auc"] > 0.9
    assert "old" not in learner.predictor.readings()
    flagged = [answer for answer in answers if answer["prediction"] == 1]
    risky = Features.from_dicts([{"x": 3.0}] * len(flagged))
    served = learner.predictor.predict(risky, ids=[answer["id"] for answer in flagged])
    assert served.explored.tolist() == ["explored" in answer for answer in flagged]


def test_a_backtest_withholds_declined_labels_and_shows_both_the_truth_and_the_live_view():
    stream, flags = Payments(5000), {"threshold": 0.2, "explore": 0.3, "amount": "amount"}
    result = backtest(table_of(stream), labels_of(stream), **flags)
    flagged = np.array(result.predictions["prediction"].to_pylist()) == 1
    explored, scores = result.predictions["explored"].to_numpy(), result.scores
    assert scores["labels_withheld"] == scores["rows_declined"] == (flagged & ~explored).sum()
    assert scores["precision"] == pytest.approx(stream.is_fraud[flagged].mean())
    assert scores["amount_caught"] == pytest.approx(stream.amounts[flagged & stream.is_fraud].sum())
    assert scores["live"]["precision"] == pytest.approx(stream.is_fraud[explored].mean())


def test_weights_count_in_a_backtest_whatever_the_order_of_its_rows(tmp_path):
    stream = Payments(2000)
    weights = np.where(stream.is_fraud, 1, 5) * (stream.times % 50 > 0)
    rows = table_of(stream, w=weights, label=1 * stream.is_fraud, old=stream.chances)
    flags = {"weight": "w", "id": "id", "baseline": "old"}
    result, backwards = backtest(rows, **flags), backtest(rows[::-1], **flags)
    share = np.average(stream.is_fraud, weights=weights)
    assert result.scores["positive_share"] == pytest.approx(share, rel=0.02)
    assert result.scores["log_loss"] == backwards.scores["log_loss"]
    assert result.scores["baseline"]["model"]["log_loss"] == pytest.approx(
        result.scores["log_loss"]
    )
    assert result.examples["weight"].to_pylist() == weights.tolist()
    assert "w" not in result.scores["readings"]
    result.report(tmp_path / "report.html")


@pytest.mark.parametrize(
    ("flags", "message"),
    [({"weight": "bad"}, "the weight -1 is not"), ({"amount": "bad"}, "row '7': the amount 'bad'")],
)
def test_a_backtest_names_a_bad_weight_or_amount(flags, message):
    stream = Payments(20)
    with pytest.raises(DataError, match=message):
        backtest(
            table_of(stream, bad=np.where(stream.times == 7, -1, 1)), labels_of(stream), **flags
        )


@pytest.mark.parametrize("form", ["frame", "csv", "lines", "one file"])
def test_a_backtest_neither_learns_nor_scores_a_row_whose_label_is_unknown(form, tmp_path):
    stream, path = Payments(3000), tmp_path / f"labels.{'csv' if form == 'csv' else 'jsonl'}"
    is_stopped = (stream.times > 1500) & (stream.x[:, 0] > 1)
    records = [
        {"id": n, "label_time": n + 5, "label": None if stopped else 1}
        | ({"unknown": True} if stopped or form == "frame" else {})
        | ({} if stopped or form != "frame" else {"unknown": False})
        for n, stopped in enumerate(is_stopped.tolist())
        if stopped or stream.is_fraud[n]
    ]
    data = table_of(stream), pa.Table.from_pylist(records) if form == "frame" else path
    lines = list(map(json.dumps, records))
    if form == "csv":
        cells = [
            f"{r['id']},{r['label_time']},{r['label'] or ''},{'unknown' in r}" for r in records
        ]
        lines = ["id,label_time,label,unknown", *cells]
    elif form == "one file":
        data, told = [path], {record["id"]: record for record in records}
        rows = (row(n, n, x=stream.x[n, 0]) | {"label": None} for n in range(3000))
        lines = [json.dumps(one | told.get(one["id"], {})) for one in rows]
    path.write_text("\n".join(lines))
    scores = backtest(*data, label_on_expiry=0, max_age=100).scores
    assert scores["rows_unknown"] == is_stopped.sum()
    assert scores["scored"] + scores["rows_in_open_window"] == (~is_stopped).sum()


def test_python_learns_with_weights_whether_or_not_it_has_predicted_the_row():
    for learn_during_predict in (False, True):
        model = latelearn.Panel(learn_during_predict=learn_during_predict)
        for n in range(1200):
            model.predict_one({"x": 1})
            model.learn_one({"x": 1}, n % 2, w=1 if n % 2 else 4)
        assert model.predict_proba_one({"x": 1})[1] == pytest.approx(0.2, abs=0.06)
    with pytest.raises(DataError, match="weight"):
        model.learn_many([{"x": 1}], [1], [-2])


def test_python_decides_what_becomes_of_a_row_and_saves_how(tmp_path):
    stream, model = Payments(3000), latelearn.Panel(threshold=0.2, declines=True, explore=0.3)
    model.learn_many(stream.features[:1500], stream.is_fraud[:1500])
    fates = []
    for features, is_fraud in zip(stream.features[1500:], stream.is_fraud[1500:], strict=True):
        fates.append(model.decide_one(features))
        if fates[-1] != "declined":
            model.learn_one(features, is_fraud)
    fates = np.array(fates)
    assert (fates == "explored").sum() / (fates != "passed").sum() == pytest.approx(0.3, abs=0.1)
    assert (fates != "passed")[-700:][stream.is_fraud[-700:]].mean() > 0.7
    model.save(tmp_path / "a.model")
    assert latelearn.load(tmp_path / "a.model").explore == 0.3
