"""A model of format 1 reads a value into the index that it had then."""

from datetime import UTC, datetime
from zlib import crc32

import pytest

from latelearn.formats.features import Column
from tests.features.helpers import Bench

CODES = [Column("f", f"{i:05}") for i in range(64)] + [Column("f", f"\0{i}") for i in range(64)]


@pytest.mark.parametrize(
    ("columns", "value", "index"),
    [
        ([Column("f", "1"), Column("f", "02134")], 2134.0, "f=02134"),
        ([Column("f", "1"), Column("f", "a")], 1.0, "f=1"),
        ([Column("f", "false"), Column("f", "true")], 1.0, "f=true"),
        ([Column("f", "2.50")], 2.5, "f=2.50"),
        ([Column("f", " padded")], "padded", "f= padded"),
        ([Column("f", "2024-01-31")], datetime(2024, 1, 31, tzinfo=UTC), "f=2024-01-31"),
        ([Column("f", "a text of five words")], "a text of five words", "f=a text of five words"),
        (CODES, 2134.0, f"f#{crc32(b'02134') % 64}"),
        (CODES, "text", f"f#{crc32(b'text') % 64}"),
        ([Column("f", "1"), Column("f")], 1.0, "f"),
    ],
)
def test_a_value_finds_its_index_also_after_the_next_restart(columns, value, index):
    state = {}
    for _ in range(2):
        bench = Bench(columns=columns)
        bench.stage.restore(state)
        assert bench.read([{"f": value}], grow=False) == [{index: 1}]
        state = bench.stage.state()


def test_prices_that_overflowed_as_categories_are_now_learnt_as_numbers():
    bench = Bench(columns=[Column("f", "13.44"), Column("f", "\0" + "7")])
    bench.stage.restore({})
    assert bench.read([{"f": 13.44}]) == [{"f": 13.44}]
