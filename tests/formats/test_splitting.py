import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latelearn.formats.json_values import decode_json
from latelearn.formats.splitting import split
from latelearn.formats.tables import IrregularError, Table, table_of

texts = st.text('a"\\{}[],: é', max_size=3)
scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e20, 1e20) | texts
leaves = scalars | st.lists(scalars | st.dictionaries(texts, scalars, max_size=1), max_size=2)
inner = st.dictionaries(st.sampled_from("xy"), leaves)
objects = st.fixed_dictionaries({}, optional={"a": leaves, 'b"': leaves, "c": inner | st.none()})
styles = st.sampled_from([{}, {"separators": ",:"}, {"indent": 1}, {"ensure_ascii": False}])
records = st.builds(lambda value, style: json.dumps(value, **style).encode(), objects, styles)


def contents(table):
    return {
        key: (one.has_gaps, contents(one))
        if isinstance(one, Table)
        else repr(one.by_row(list(one.values)))
        for key, one in table.items()
    }


@given(st.lists(records, min_size=1, max_size=4))
def test_the_columns_are_those_of_the_parsed_records(values):
    assert contents(split(values)) == contents(table_of(list(map(decode_json, values))))


@settings(max_examples=400)
@given(records, records, st.data())
def test_what_is_not_json_is_never_taken_for_it(first, second, data):
    at = data.draw(st.integers(0, len(first)))
    put = data.draw(st.sampled_from([b"", b"\xff", *(bytes([byte]) for byte in b'"\\{}[],: 1\f')]))
    values = [first[:at] + put + first[at + data.draw(st.integers(0, 1)) :], second]
    try:
        found = split(values)
    except IrregularError:
        return
    assert contents(found) == contents(table_of(list(map(decode_json, values))))


@pytest.mark.parametrize(
    "values",
    [
        [b'{"a":1', b',"b":2}'],
        [b'{"a":1}{"a":2}', b""],
        [b'{"a":1,}'],
        [b'{"a":{"x":1},"a":{"y":2}}'],
        [b'{"a":1}', b'{"\\u0061":2}'],
        [b'{"a":1}', b'{"a":{"x":2}}'],
        [json.dumps(dict.fromkeys(range(300))).encode()],
    ],
    ids=lambda values: repr(values)[:30],
)
def test_it_gives_up_on_what_is_unusual(values):
    with pytest.raises(IrregularError):
        split(values)
