"""Which columns are times, and the ways in which they are written."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from latelearn.backtesting.playing import Playing
from latelearn.errors import DataError, SettingsError
from latelearn.flags import Seeding
from latelearn_producers.data import open_data
from latelearn_producers.settings import Reading, Scenario

MOMENTS = [datetime(2024, 3, 1, tzinfo=UTC) + timedelta(hours=17 * n) for n in range(20)]
SECONDS = [moment.timestamp() for moment in MOMENTS]
SERIALS = [f"{second / 86400 + 25569:.9f}" for second in SECONDS]


def table(**columns):
    size = len(next(iter(columns.values())))
    columns |= {"a": range(size), "label": [n % 2 for n in range(size)]}
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def written(time_format, moments=MOMENTS):
    return [moment.strftime(time_format) for moment in moments]


FORMS = {
    form: written(form)
    for form in (
        *("%d.%m.%Y %H:%M:%S", "%d/%m/%y %H:%M", "%m/%d/%Y %I:%M %p", "%Y%m%d%H%M%S"),
        *("%d-%b-%y %H:%M", "%B %d, %Y %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S GMT"),
        *("%Y-%m-%d %H:%M:%S+00", "%Y-%m-%d %H:%M:%S +0000 UTC", "%Y-%m-%dT%H:%M:%SZ[UTC]"),
    )
} | {
    "Snowflake": written("%Y-%m-%d %H:%M:%S.000 -0800", [m - timedelta(hours=8) for m in MOMENTS]),
    "no zeros": [f"{m.month}/{m.day}/{m.year} {m.hour}:00" for m in MOMENTS],
    "serial": SERIALS,
    "serial with a comma": [serial.replace(".", ",") for serial in SERIALS],
}


@pytest.mark.parametrize("flag", ["time", None])
@pytest.mark.parametrize("cells", FORMS.values(), ids=FORMS)
def test_times_read_alike_however_they_are_written(opened, cells, flag):
    assert opened(table(time=cells), time=flag).whole().times.tolist() == SECONDS


def test_a_day_far_down_or_in_another_column_settles_which_comes_first(opened):
    late = table(t=["01/02/2024"] * 3000 + ["13/02/2024"])
    beside = table(t=["01/02/2024"], known=["13/02/2024"])
    for source in (opened(late, time="t"), opened(beside, "b.csv", time="t", label_time="known")):
        assert source.whole().times[0] == datetime(2024, 2, 1, tzinfo=UTC).timestamp()


def test_dates_that_nothing_settles_need_a_format(opened):
    text = table(t=written("%d/%m/%Y %H:%M")[:5])
    with pytest.raises(DataError, match=r"line 2: .* give --time-format"):
        opened(text, time="t").whole()
    assert (
        opened(text, time="t", time_format="%d/%m/%Y %H:%M").whole().times.tolist() == SECONDS[:5]
    )
    with pytest.raises(DataError, match=r"line 2: .* does not fit --time-format"):
        opened(text, time="t", time_format="%d.%m.%Y").whole()


@pytest.mark.parametrize("time_format", ["dd/MM/yyyy", "%H:%M", "%Q", "%Y%Y"])
def test_a_format_that_gives_no_date_is_refused(time_format):
    with pytest.raises(SettingsError, match="--time-format"):
        Reading(time_format=time_format)


def test_seconds_that_look_like_a_spreadsheets_dates_can_stay_seconds(opened, caplog):
    assert opened(table(t=[45000, 60000]), time="t").whole().times.tolist() == [45000, 60000]
    assert not caplog.text
    opened(table(t=[45000]), time="t")
    assert "give --time-unit s" in caplog.text
    assert opened(table(t=[45000]), time="t", time_unit="s").whole().times.tolist() == [45000]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet", "a.arff"])
def test_columns_named_time_and_label_time_are_taken_for_those(tmp_path, caplog, name):
    columns = {"Time": [1.7e9, 1.7e9 + 5], "a": [1, 2], "y": [0, 1], "LABEL_TIME": [1.7e9 + 60] * 2}
    rows = list(zip(*columns.values(), strict=True))
    body = "".join(",".join(map(str, row)) + "\n" for row in rows)
    (tmp_path / "a.csv").write_text(",".join(columns) + "\n" + body)
    declared = "".join(f"@attribute {column} numeric\n" for column in columns)
    (tmp_path / "a.arff").write_text(f"{declared}@data\n{body}")
    objects = (json.dumps(dict(zip(columns, row, strict=True))) for row in rows)
    (tmp_path / "a.jsonl").write_text("\n".join(objects))
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    source = open_data(tmp_path / name)
    whole = source.whole()
    assert (source.names, whole.labels) == (("a",), [0, 1])
    assert (whole.times.tolist(), whole.waits.tolist()) == (columns["Time"], [60, 55])
    assert "'Time' gives the rows' times" in caplog.text
    assert "'LABEL_TIME' gives the times when labels arrived" in caplog.text


@pytest.mark.parametrize(
    ("columns", "flags", "features", "roles", "notice"),
    [
        ({"time": ["Lunch", "Dinner"]}, {}, ["time"], [], "does not hold dates"),
        ({"time": [3, 12.5]}, {}, ["time"], [], "does not hold dates"),
        ({"time": ["", ""]}, {}, ["time"], [], "does not hold dates"),
        ({"time": ["01/02/2024"] * 2}, {}, ["time"], [], "--time-format"),
        ({"time": [2e9, 1e9], "label_time": [3e9] * 2}, {}, [], ["time", "label_time"], "gives"),
        ({"time": [1, 2], "label_time": [5, ""]}, {}, [], ["time", "label_time"], "gives"),
        ({"time": [1e9] * 2, "label_time": [5, 9]}, {}, ["label_time"], ["time"], "not hold"),
        ({"time": [1e9] * 2, "label_time": [2e9] * 2}, {"ignore": ("time",)}, [], [], "left out"),
        ({"time": [1e9] * 2, "at": [2e9] * 2}, {"time": "at"}, ["time"], [], ""),
        ({"time": [1e9] * 2}, {"time": ""}, ["time"], [], ""),
        ({"time": [1e9] * 2}, {"id": "time"}, [], [], ""),
    ],
)
def test_a_column_is_taken_by_its_name_only_if_it_can_serve(
    opened, caplog, columns, flags, features, roles, notice
):
    source = opened(table(**columns), **flags)
    assert (source.names, list(source.guessed)) == ((*features, "a"), roles)
    assert notice in caplog.text if notice else "gives" not in caplog.text
    assert len(source.whole()) == 2


def test_a_time_that_is_the_only_feature_stays_one(opened):
    assert opened("time,label\n2024-01-31,1\n").names == ("time",)


def test_faults_far_down_a_guessed_column_do_not_stop_the_reading(opened, caplog):
    times = [1e9 + n for n in range(1000)] + ["", "soon", 1e9, 1e9 + 2000]
    whole = opened(table(time=times, label_time=[1e9 + 3000] * 1004)).whole()
    assert (whole.times[-4:] - 1e9).tolist() == [999, 999, 0, 2000]
    assert whole.waits[-2] == 3000
    assert "line 1002: the time is missing (such a row takes the time above it)" in caplog.text


def test_flags_that_worked_while_the_times_were_features_still_do(tmp_path):
    (path := tmp_path / "a.tsv").write_text(table(time=SECONDS, label_time=np.add(SECONDS, 1e7)))
    seeding = Seeding(base_features=("time,a",))
    playing = Playing(str(path), Reading(), Scenario(delay="2"), seeding)
    (scene,) = playing.scenes()
    assert scene.labels.times[:18].tolist() == SECONDS[2:]
    assert playing.base_features == ("a",)
