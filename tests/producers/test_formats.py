import gzip
import io
import json
import tracemalloc
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from latelearn.errors import DataError, SettingsError
from latelearn_producers.data import open_data
from latelearn_producers.settings import Reading


def lines_of(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parquet_of(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def test_json_objects_are_flattened_by_path_and_keep_their_types(read):
    text = lines_of(
        {"label": "1", "a": 1, "user": {"city": "7", "new": True}},
        {"a": float("nan"), "late": 2, "label": 2.0},
        {"a": None, "label": False},
        {"a": 3},
    )
    expected = [
        ({"a": 1.0, "user.city": 7.0, "user.new": 1.0}, "1"),
        ({"late": 2.0}, 2),
        ({}, False),
        ({"a": 3.0}, None),
    ]
    assert repr(read(text, "data.jsonl")) == repr(expected)
    assert read(gzip.compress(text.encode()), "unknown.gz") == expected


def test_flags_reach_into_json_by_path(opened):
    record = {"m": {"key": 7, "at": "1970-01-02"}, "y": {"z": "up"}, "tags": [1], "a": 1}
    source = opened(
        lines_of(record), "a.jsonl", label="y.z", id="m.key", time="m.at", ignore=("tags",)
    )
    whole = source.whole()
    assert (source.names, whole.features.to_dicts()) == (("a",), [{"a": 1}])
    assert (whole.labels, whole.ids, whole.times.tolist()) == (["up"], ["7"], [86400])


def test_records_shaped_like_the_topics_bring_their_ids_and_times(opened):
    text = lines_of({"id": "a17", "features": {"id": 4}, "time": 5.5, "label": 0, "other": [1]})
    source = opened(text, "a.jsonl")
    whole = source.whole()
    assert (source.names, whole.features.to_dicts()) == (("id",), [{"id": 4}])
    assert (whole.labels, whole.ids, whole.times.tolist()) == ([0], ["a17"], [5.5])
    assert opened(text, "a.jsonl", ignore=("time",)).whole().times is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": 1', "is not one whole JSON object"),
        ("[1]", "turns an array into lines"),
        ('{"a": Infinity}', "infinite"),
        ('{"a": [1], "a.0": 2}', "two features have the path.*--ignore"),
        ('{"a": NaN, "b": "\\ud800"}', "is not one whole JSON object"),
        ('{"label": [1]}', "a label must be"),
        (json.dumps({"n" * 2049: 1}), "over 2,048"),
        ('{"a":' * 50 + "1" + "}" * 50, "nested more than"),
        ('{"a":' * 5000 + "1" + "}" * 5000, "is not one whole JSON object"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_json_line_is_named(read, line, message):
    with pytest.raises(DataError, match=f"line 3: .*{message}"):
        read('{"a": 1, "label": 0}\n\n' + line, "data.jsonl")


def test_parquet_keeps_types_and_flattens_structs(opened):
    content = parquet_of(
        at=pa.array([10**18 + 1, 2 * 10**18], pa.timestamp("ns", "Asia/Tokyo")),
        known=[datetime.fromtimestamp(10**9 + 60, UTC), None],
        label=[1.0, None],
        price=[Decimal("1.50"), None],
        zip=pa.array(["0123", None]).dictionary_encode(),
        user=[{"new": True, "age": 30}, None],
        extra=[{"tags": [1]}, None],
        __index_level_0__=[5, 6],
    )
    source = opened(content, "a.parquet", time="at", label_time="known", ignore=("extra",))
    whole = source.whole()
    assert source.size == 2
    assert whole.features.to_dicts() == [
        {"price": 1.5, "zip": 123, "user.new": 1, "user.age": 30},
        {},
    ]
    assert repr(whole.labels) == "[1, None]"
    assert (whole.times.tolist(), whole.waits[0]) == ([1e9, 2e9], 60)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (parquet_of(a=[[1], [0] * 10_001], label=[0, 1]), "row 2: the list 'a' has over"),
        (parquet_of(a=[0.0] * 9000 + [float("inf")], label=[0] * 9001), "row 9001: .* infinite"),
        (parquet_of(a=[1], label=[0])[:-9], "cannot be read as Parquet"),
    ],
    ids=["list", "infinite", "cut short"],
)
def test_bad_parquet_gets_a_clear_error(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content, "data.parquet")


ARFF = """% a comment
@RELATION my data
@attribute\t'loan size'\tinteger
@attribute 'kind' { 'new car', other, '7' }
@attribute seen date "yyyy-MM-dd"
@attribute class {0,1}
@data
1.5,'new car',2024-01-01,1
% another
?,'7',2024-01-02,?
{0 3, 2 2024-01-03}
"""


def test_arff_reads_dense_and_sparse_rows_by_their_declarations(read):
    assert read(ARFF, "data.txt", time="seen") == [
        ({"loan size": 1.5, "kind": "new car"}, 1),
        ({"kind": 7}, None),
        ({"loan size": 3, "kind": "new car"}, 0),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARFF + "1,boat,2024-01-04,1", "line 12: a value is not among"),
        (ARFF + "big,other,2024-01-04,1", "line 12: .* not a number"),
        (ARFF + "1,other", "line 12: .* one value for each attribute"),
        (ARFF + r"1,other,'\q',1", "line 12: this is not valid ARFF"),
        (ARFF.replace("{0,1}", "{" + "'a'," * 60 + "b c"), "line 7: an attribute needs"),
        (ARFF + "1,other,2024-01-04,1,{2}", "line 12: the row has a weight"),
        (ARFF.partition("@data")[0], "it has no @data line"),
    ],
    ids=["undeclared", "text", "short", "escape", "unclosed list", "weight", "no data"],
)
def test_bad_arff_is_named_by_line(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text, "data.arff")


def test_narrow_libsvm_has_zeros_where_entries_are_omitted(read):
    assert read("+1 qid:4 2:0.5 3:0 # note\n\n-1 1:2\n-1\n", "data.txt") == [
        ({"x1": 0, "x2": 0.5}, 1),
        ({"x1": 2, "x2": 0}, -1),
        ({"x1": 0, "x2": 0}, -1),
    ]


def test_wide_libsvm_stays_sparse(read):
    rows = read("1 3000000:2 5:1 7:1\n0\n0 6:4\n", "data.svm", ignore=("x7",))
    assert rows == [({"x5": 1, "x3000000": 2}, 1), ({}, 0), ({"x6": 4}, 0)]


@pytest.mark.parametrize(
    ("line", "message"),
    [("1 2:x", "pairs"), ("1,2 2:1", "one label"), ("1 2:1 2:3", "twice"), ("1 2:inf", "infinite")],
)
def test_bad_libsvm_is_named_by_line(read, line, message):
    with pytest.raises(DataError, match=f"line 2: .*{message}"):
        read(f"0 1:1\n{line}\n", "data.libsvm")


def test_libsvm_has_no_label_column_to_name(opened):
    with pytest.raises(SettingsError, match="label first"):
        opened("0 1:1\n", label="x1", name="data.libsvm")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (b"PK\3\4", "data.xlsx", "save the sheet as CSV"),
        (b"PK\3\4", "data.csv", "save the sheet as CSV"),
        (gzip.compress(b"a,label", mtime=0), "data.csv", "end its name with .gz"),
        (b"Obj\1\xff", "data.avro", "Avro container"),
        (b"\x80\4", "data.pkl", "pickle"),
        (b"ARROW1\0\0", "data.feather", "cannot be read as Feather"),
    ],
)
def test_a_file_of_another_kind_is_refused_with_what_to_do(opened, content, name, message):
    with pytest.raises(DataError, match=message):
        opened(content, name)


def test_feather_reads_like_parquet(read):
    columns = {
        "a": [1.5, None] * 5000,
        "user": [{"city": "x"}, None] * 5000,
        "label": [0, 1] * 5000,
    }
    feather.write_feather(pa.table(columns), buffer := io.BytesIO())
    assert read(buffer.getvalue(), "data.feather") == read(parquet_of(**columns), "data.parquet")


@pytest.mark.parametrize(
    ("name", "width", "classes"),
    [
        ("1CHT.txt", 2, {1: 8000, 2: 8000}),
        ("ItalyPowerDemand_TRAIN.txt", 24, {1: 34, 2: 33}),
        ("ItalyPowerDemand_TEST.txt", 24, {1: 513, 2: 516}),
        ("german.data-numeric", 24, {1: 700, 2: 300}),
        ("svmguide3.txt", 21, {-1: 947, 1: 296}),
        ("credit.g.arff", 20, {"good": 700, "bad": 300}),
        ("vote.arff", 16, {"democrat": 267, "republican": 168}),
        ("dataset_diabetes.zip", 49, {"NO": 54864, ">30": 35545, "<30": 11357}),
    ],
)
def test_published_files_load_with_the_right_label(data_dir, name, width, classes):
    source = open_data(data_dir / "raw" / name)
    assert len(source.names) == width
    assert Counter(label for block in source.blocks() for label in block.labels) == classes


PLAIN_ARFF = "@relation r\n@attribute a numeric\n@attribute class {lo,hi}\n@data\n1.5,lo\n2,hi\n"
WEKA_FORMS = {
    "as MOA writes it": PLAIN_ARFF.replace("lo\n", "lo,\n").replace("hi\n", "hi,\n"),
    "values on two lines": PLAIN_ARFF.replace("{lo,", "{lo,\n  % the other\n  "),
    "values between spaces": PLAIN_ARFF.replace("lo,hi", "lo hi"),
    "comments after rows": PLAIN_ARFF.replace("lo\n", "lo  % it's 5%, {x}\n").replace(
        "hi\n", "hi% b\n"
    ),
    "no relation": PLAIN_ARFF.removeprefix("@relation r"),
    "spaces in rows": PLAIN_ARFF.replace(",lo", " lo").replace("2,", "2\t"),
}


@pytest.mark.parametrize("text", WEKA_FORMS.values(), ids=WEKA_FORMS)
def test_arff_is_read_in_the_forms_that_weka_takes(read, text):
    assert read(text, "data.txt") == [({"a": 1.5}, "lo"), ({"a": 2}, "hi")]


def test_a_per_cent_sign_in_an_arff_value_begins_no_comment(read):
    text = PLAIN_ARFF.replace("{lo,hi}", "string").replace("lo", "5%").replace("hi", "'a % b'")
    assert [label for _, label in read(text, "data.arff")] == ["5%", "a % b"]


def test_any_value_that_arff_declares_is_a_class(read):
    text = PLAIN_ARFF.replace("lo", "+").replace("hi", "-") + "3,?\n"
    assert [label for _, label in read(text, "data.arff")] == ["+", "-", None]


def test_a_folder_of_parts_from_spark_is_read_in_order_with_its_partitions(tmp_path):
    for day, number in (("2024-01-02", 2), ("2024-01-01", 1)):
        (folder := tmp_path / f"day={day}").mkdir()
        (folder / "part-0.snappy.parquet").write_bytes(parquet_of(a=[number], y=[b"up"]))
        (folder / ".part-0.snappy.parquet.crc").write_bytes(b"crc")
    (tmp_path / "_SUCCESS").touch()
    whole = open_data(tmp_path, Reading(time="day")).whole()
    assert (whole.features.to_dicts(), whole.labels) == ([{"a": 1}, {"a": 2}], ["up", "up"])
    assert whole.times.tolist() == [1704067200, 1704153600]
    (tmp_path / "other.parquet").write_bytes(parquet_of(b=[1], y=[0]))
    with pytest.raises(DataError, match=r"other\.parquet has other columns"):
        open_data(tmp_path)


@pytest.mark.parametrize(
    "line", ["-1 |words lo price", "1 | price:0.5", "0 2 'tag|a x:1 |b y", "1 | red car"]
)
def test_vowpal_wabbit_text_is_refused_by_name(opened, line):
    with pytest.raises(DataError, match="Vowpal Wabbit"):
        opened(f"{line}\n" * 3, "data.txt")


def test_a_table_with_spaces_around_its_bars_is_not_taken_for_vowpal_wabbit(read):
    assert read("1 | 2 | 0\n3 | 4 | 1\n", "data.txt")[1] == ({"x1": 3, "x2": 4}, 1)


def test_long_json_lines_are_read_in_bounded_memory(opened):
    line = gzip.compress(lines_of({"note": "x" * 4_000_000, "label": 1}).encode())
    tracemalloc.start()
    try:
        blocks = opened(line * 1000, "data.jsonl.gz").blocks()
        assert sum(map(len, islice(blocks, 10))) == 10
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()
