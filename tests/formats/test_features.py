import math
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latelearn.errors import RecordError
from latelearn.formats.features import Features
from latelearn.formats.values.flatten import flatten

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


def test_nested_objects_are_flattened_by_path():
    nested = {"a": {"b": 1, "c": {"d": "x"}, "skip": [1]}, "e": None, "f": math.nan, "g": np.True_}
    assert flatten(nested, {"a.skip"}) == {"a.b": 1.0, "a.c.d": "x", "g": 1.0}


def test_two_features_with_one_path_are_refused():
    with pytest.raises(RecordError, match=r"two features have the path 'a\.b'"):
        flatten({"a.b": 1, "a": {"b": 2}})


def test_a_queue_that_never_empties_keeps_only_the_columns_of_its_rows():
    queue = Features.from_dicts([{"id": "first"}])
    for n in range(50):
        queue = Features.concat([queue, Features.from_dicts([{"id": f"u{n}"}])]).between(1, 2)
    assert (queue.to_dicts(), len(queue.columns)) == ([{"id": "u49"}], 2)


def test_a_matrix_with_more_columns_than_names_is_refused():
    with pytest.raises(ValueError, match="3 columns have only 2 names"):
        Features.from_matrix("ab", np.ones((1, 3)))
