import math
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from latelearn.join.classes import LabelCodes

from latelearn.core.errors import RecordError
from latelearn.core.features import Column, Features
from latelearn.features.vocabulary import BUCKETS, MAX_CATEGORIES, Vocabulary
from latelearn.models.contract import Schema
from latelearn.records.flatten import flatten

others = st.sampled_from([math.nan, *"xyz", ("x", "z"), datetime(2024, 1, 31, 14, 30, tzinfo=UTC)])
values = st.none() | st.booleans() | st.floats(-9, 9) | others
tables = st.lists(st.dictionaries(st.sampled_from("abcd"), values), max_size=8)


def present(row):
    return {
        name: value for name, value in sorted(row.items()) if value is not None and value == value
    }


@given(tables, tables)
def test_rows_keep_their_present_values_in_the_order_of_their_names(first, second):
    joined = Features.concat([Features.from_dicts(first), Features.from_dicts(second)])
    expected = [list(present(row).items()) for row in first + second]
    assert [list(row.items()) for row in joined.to_dicts()] == expected


def test_rows_that_only_look_regular_keep_their_own_values():
    rows = [
        {"a": 1.0, "b": 2.0},
        {"a": 3.0},
        {"b": 4.0, "a": 5.0},
        {"b": 6.0},
        {"a": 7.0, "b": 8.0},
    ]
    assert Features.from_dicts(rows).to_dicts() == rows


def test_slots_go_by_first_row_and_then_by_name():
    schema = Schema()
    Vocabulary(schema, 9).encode(Features.from_dicts([{"z": 1, "m": "x", "b": None}, {"b": 2}]))
    assert schema.columns == [Column("m", "x"), Column("z"), Column("b")]
    assert schema.is_category[:3].tolist() == [True, False, False]


def test_categories_past_the_bound_share_buckets():
    schema = Schema()
    rows = Features.from_dicts([{"user": f"u{i}"} for i in range(5000)])
    first, again = (Vocabulary(schema, 999).encode(rows).column for _ in range(2))
    assert len(schema.columns) == MAX_CATEGORIES + BUCKETS
    np.testing.assert_array_equal(first, again)


def test_names_past_the_last_slot_are_left_out_of_their_row():
    encoded = Vocabulary(Schema(), 2).encode(
        Features.from_dicts([{"a": 1, "b": 2}, {"b": 3, "c": 4}])
    )
    assert encoded.to_dicts() == [{"a": 1, "b": 2}, {"b": 3}]


def test_labels_with_the_same_text_are_one_class_of_the_first_type():
    codes = LabelCodes([], 9)
    assert codes.encode([1, True, "1", "true", 0, False]).tolist() == [0, 1, 0, 1, 2, 3]
    assert list(map(repr, codes.labels)) == ["1", "True", "0", "False"]


def test_nested_objects_are_flattened_by_path():
    nested = {"a": {"b": 1, "c": {"d": "x"}, "skip": [1]}, "e": None, "f": math.nan, "g": np.True_}
    assert flatten(nested, {"a.skip"}) == {"a.b": 1.0, "a.c.d": "x", "g": 1.0}


def test_two_features_with_one_path_are_refused():
    with pytest.raises(RecordError, match=r"two features have the path 'a\.b'"):
        flatten({"a.b": 1, "a": {"b": 2}})
