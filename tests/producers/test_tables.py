import bz2
import gzip
import io
import lzma
import zipfile
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from latelearn.errors import DataError, SettingsError
from latelearn_producers.files import file
from latelearn_producers.files.readers import delimited

CLEAN = "amount,region,label\n1234.5,north,yes\n-0.25,süd,no\n,north,no\n7,east,yes\n"
ROWS = [
    ({"amount": 1234.5, "region": "north"}, "yes"),
    ({"amount": -0.25, "region": "süd"}, "no"),
    ({"region": "north"}, "no"),
    ({"amount": 7, "region": "east"}, "yes"),
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
GAPLESS = CLEAN.replace("\n,", "\nNA,")
SPELLINGS = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces around cells": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "decimal comma": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typeset minus": CLEAN.replace("-", "−"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308"),
    "empty rows": CLEAN.replace("no\n", "no\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales,,\nExported,2024,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "dollars": CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
    "euros": GERMAN.replace("1234,5", "1.234,50 €").replace("-0,25", "-0,25 €"),
    "minus last": CLEAN.replace("-0.25", "0.25-"),
    "row names of R": '"amount" "region" "label"\n'
    + "".join(f'"{i}" {row.replace(",", " ")}\n' for i, row in enumerate(GAPLESS.split()[1:])),
    "totals": CLEAN + "Total,,\n",
    "index of pandas": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.split())),
    **{mark: CLEAN.replace("\n,", f"\n{mark},") for mark in ("?", "NA", "NaN", "null", "#N/A")},
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_a_table_reads_alike_however_it_was_saved(read, text):
    assert read(text) == ROWS


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("__MACOSX/._data.csv", "x" * 1000)
        archive.writestr("README", "notes")
        archive.writestr("folder/data.csv", content)
    return buffer.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "XZ": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_table_reads_like_a_plain_one(read, suffix):
    assert read(PACKERS[suffix](CLEAN.encode()), f"data.csv.{suffix}") == ROWS


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_that_was_cut_short_is_an_error(read, suffix):
    with pytest.raises(DataError, match="cannot be read"):
        read(PACKERS[suffix](CLEAN.encode())[:-12], f"data.csv.{suffix}")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_and_then_read(read, encoding):
    with pytest.raises(DataError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == ROWS


def test_a_comma_that_could_be_either_mark_needs_the_flag(read):
    text = "a;label\n5;x\n1,234;y\n"
    with pytest.raises(DataError, match=r"line 3: '1,234'.*--decimal"):
        read(text)
    assert read(text, decimal="comma")[1][0] == {"a": 1.234}
    assert read(text, decimal="point")[1][0] == {"a": 1234}


@pytest.mark.parametrize(
    ("separator", "cells", "numbers", "notice"),
    [
        (";", ["1.809", "950", "2.240"], [1809, 950, 2240], "give --decimal point"),
        (",", ["1.809", "950", "2.240"], [1809, 950, 2240], "give --decimal point"),
        (";", ["1.000 €", "950 €", "1,50 €"], [1000, 950, 1.5], None),
        (";", ["1.809", "950"], [1.809, 950], "give --decimal comma"),
        (",", ["1.809", "950"], [1.809, 950], "give --decimal comma"),
        (";", ["950"] * 1000 + ["1.809"], [950] * 1000 + [1.809], "line 1002: '1.809'"),
        (";", ["1.809", "950", "2.24"], [1.809, 950, 2.24], None),
        (",", ["1.809", "2.240"], [1.809, 2.24], None),
    ],
)
def test_points_are_thousands_where_the_column_shows_it_and_no_doubt_is_silent(
    read, caplog, separator, cells, numbers, notice
):
    rows = read("".join(f"{a}{separator}{b}\n" for a, b in [("a", "label"), *product(cells, "0")]))
    assert [features["a"] for features, _ in rows] == numbers
    assert notice in caplog.text if notice else not caplog.text


def test_a_surveys_question_can_name_a_column(read):
    question = "How was the delivery? " * 30 + "Why?"
    assert read(f"{question},label\n1,0\n") == [({question: 1}, 0)]


def test_labels_that_are_whole_numbers_or_booleans_get_their_types(read):
    cells = ["1", "2.0e+00", "-3", "TRUE", "1.5", "up", "", "?", "9007199254740993"]
    labels = [label for _, label in read("a,label\n" + "".join(f"1,{c}\n" for c in cells))]
    assert repr(labels) == repr([1, 2, -3, True, "1.5", "up", None, None, 9007199254740993])


def test_flags_name_columns_in_any_case_or_by_number(opened):
    source = opened(
        "Y,key,at,known,note,a\n"
        "1,007,2024-01-01T01:00:00+01:00,2024-01-01 00:01:00,x,5\n"
        "0,008,1704067201500,,y,6\n",
        label="y",
        id="2",
        time="AT",
        label_time="known",
        ignore=("note",),
    )
    whole = source.whole()
    assert (source.names, whole.labels, whole.ids) == (("a",), [1, 0], ["007", "008"])
    assert whole.times.tolist() == [1704067200, 1704067201.5]
    np.testing.assert_array_equal(whole.waits, [60, np.nan])


@pytest.mark.parametrize(
    ("text", "name", "flags", "first"),
    [
        ("Label,a\n1,2\n", "a.csv", {}, ({"a": 2}, 1)),
        ("a,b\n1,2\n", "a.csv", {}, ({"a": 1}, 2)),
        ("a,b\nred,up\nblue,down\n", "a.csv", {}, ({"a": "red"}, "up")),
        ("0,1,2,3\n5,6,7,1\n", "a.csv", {}, ({"0": 5, "1": 6, "2": 7}, 1)),
        ("2023,2024,y\n5,6,1\n", "a.csv", {}, ({"2023": 5, "2024": 6}, 1)),
        ("0.5,2,1\n1.5,3,0\n", "a.csv", {}, ({"x1": 0.5, "x2": 2}, 1)),
        ("Title\n0.5,2,1\n1.5,3,0\n", "a.csv", {}, ({"x1": 0.5, "x2": 2}, 1)),
        ("0.5,,g\n1.5,3,h\n1,3,h\n", "a.data", {}, ({"x1": 0.5}, "g")),
        ("red,up\nred,down\nblue,up\n", "a.csv", {}, ({"x1": "red"}, "up")),
        ("red,up\nblue,down\n", "a.csv", {"header": False}, ({"x1": "red"}, "up")),
        ("5,6\n1,2\n", "a.csv", {"header": True}, ({"5": 1}, 2)),
        ("5,6,7\n1,2,3\n", "a.csv", {"label": "2"}, ({"x1": 5, "x2": 7}, 6)),
        ("  1  6\t2 \n  2 48\t1 \n", "a.data", {}, ({"x1": 1, "x2": 6}, 2)),
        ("  2.0e+00  4.5e-01\n  1.0e+00  NaN\n", "a.txt", {}, ({"x1": 0.45}, 2)),
        ("2\t4\t5\n1\t3\t3\n", "Chinatown_TRAIN.tsv", {}, ({"x1": 4, "x2": 5}, 2)),
    ],
)
def test_the_header_and_the_label_are_found(read, text, name, flags, first):
    assert read(text, name, **flags)[0] == first


def test_a_column_that_turns_to_text_late_keeps_its_numbers_and_is_reported(read, caplog):
    rows = read("code,label\n" + "250.5,0\n" * 70_000 + "V57,1\n")
    assert (rows[0], rows[-1]) == (({"code": 250.5}, 0), ({"code": "V57"}, 1))
    assert "line 70002: 'V57' in 'code' is read as a category" in caplog.text


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["5 kg", "6 kg"], "line 2: '5 kg' in 'a' is read as a category, not a number"),
        (["1_000", "2"], "line 2: '1_000' in 'a' is read as a category"),
        (["31/01/2024", "01/02/2024"], "not a date: write it like 2024-01-31"),
        (["north", "North"], "line 3: 'North' and 'north' in 'a' are read as different"),
        (["\x1b[31m", "1"], r"'\x1b[31m'"),
    ],
)
def test_a_doubtful_cell_is_reported_once(opened, cells, warning, caplog):
    source = opened("a,label\n" + "".join(f"{cell},0\n" for cell in cells))
    source.whole(), source.whole()
    assert caplog.text.count(warning) == 1


def test_a_header_that_could_be_a_row_is_reported(read, caplog):
    read("V57,2,1\n250,3,0\n")
    assert "line 1: this is read as the header" in caplog.text


def test_a_clean_table_draws_no_warning(read, caplog):
    read(CLEAN)
    assert not caplog.text


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", {}, "it is empty"),
        ("a,label\n", {}, "it has no rows"),
        ("label\n1\n", {}, "needs a label and a feature"),
        ("a,a,label\n1,2,3\n", {}, "line 1: 2 columns are named 'a'"),
        ("a,label\n1,0\n\n1e999,1\n", {}, "line 4: the value of 'a' is infinite"),
        ('a,b,label\n1,"x\ny",0\n-inf,z,1\n', {}, "line 4: the value of 'a' is infinite"),
        ("a,b,label\n1,2,0\n1,2,0\n1,2\n", {}, "line 4: .* has 2 cells"),
        ("a,label\n1,0\n1,0\n1,2,0\n", {}, "line 4: .* has 3 cells"),
        ('a,label\n1,0\n"2,1\n3,0\n', {}, "line 3: a quote"),
        ("a,label\n1,5,0\n1,25,1\n", {}, "line 1: the header has one name fewer"),
        (f"{'n' * 2049},label\n1,0\n", {}, "line 1: the name .* is over 2,048"),
        (f"a,label\n1,0\n1,{'y' * 257}\n", {}, "line 3: the label is longer than 256"),
        (f"i,a,label\n{'i' * 257},1,0\n", {"id": "i"}, "line 2: the id is longer than 256"),
        ("i,a,label\n,1,0\n", {"id": "i"}, "line 2: the id is missing"),
        ("t,a,label\n5,1,0\n,1,0\n", {"time": "t"}, "line 3: the time is missing"),
        (
            "t,a,label\n01/02/2024,1,0\n",
            {"time": "t"},
            "line 2: the time '01/02/2024' .* --time-format",
        ),
        ("t,a,label\n5000000000,1,0\n", {"time": "t"}, "line 2: .* between the years"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_table_gets_an_error_that_names_the_line(read, text, flags, message):
    with pytest.raises(DataError, match=message):
        read(text, **flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"label": "regoin"}, "--label: .* did you mean 'region'"),
        ({"ignore": ("9",)}, "--ignore: .* there are 'amount', 'region', 'label'"),
        ({"label_time": "amount"}, "--label-time needs --time"),
        ({"encoding": "rot13"}, "not an encoding"),
    ],
)
def test_a_bad_flag_is_refused_on_opening(opened, flags, message):
    with pytest.raises(SettingsError, match=message):
        opened(CLEAN, **flags)


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(file, "MAX_LINE_LENGTH", 100)
    with pytest.raises(DataError, match="line 2: it has over 100 characters"):
        read("a,label\n" + "1" * 500)


def test_a_long_table_is_read_a_block_at_a_time(opened):
    blocks = opened("a,label\n" + "1.5,0\n" * 200_000 + "broken\n").blocks()
    assert len(next(blocks)) < 100_000
    with pytest.raises(DataError, match="line 200002"):
        list(blocks)


CELLS = ["1", "-2.5", "1e-3", " 7 ", "", "nan", "x", "true", "1_0", '"a,\nb"', "99999999999"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(*[st.sampled_from(CELLS)] * 3), max_size=12), st.integers(1, 40))
def test_chunk_boundaries_change_nothing(read, rows, length):
    text = "a,b,label\n1,2,3\n" + "".join(",".join(row) + "\n" for row in rows)
    expected = read(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file, "CHUNK_LENGTH", length)
        patch.setattr(delimited, "_LEAST_CHUNK", 0)
        assert repr(read(text)) == repr(expected)
