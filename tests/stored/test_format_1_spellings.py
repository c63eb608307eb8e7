"""A model of format 1 reads a value into the index that it had then."""

from datetime import UTC, datetime
from zlib import crc32

import msgspec
import pytest

from latelearn.features.roles import public_name
from latelearn.features.schema import Schema
from latelearn.features.stage import FeatureStage
from latelearn.formats.features import Column, Features
from latelearn.predicting.predictor import PredictorHeader
from latelearn.storage.migrations.from_2.predictor import features

CODES = [Column("f", f"{i:05}") for i in range(64)] + [Column("f", f"\0{i}") for i in range(64)]


def read(columns, value, grow, began_in_format_1=True):
    header = {"spec": {}, "columns": columns, "classes": []}
    state = features.of_format_1(len(columns))
    state["began_in_format_1"][:] = began_in_format_1
    header, state = features.migrated(header, state)
    header = msgspec.convert(header, PredictorHeader)
    schema = Schema(header.columns, spellings=header.spellings)
    stage = FeatureStage(schema, header.spec, max_features=4096, reads_tokens=True)
    stage.restore(state)
    rows = stage.encode(Features.from_dicts([{"f": value}]), None, grow=grow)
    return {public_name(schema.columns[i]): v for i, v in zip(*rows[1:3], strict=True)}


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
def test_a_value_finds_its_index(columns, value, index):
    assert read(columns, value, grow=False) == {index: 1}


def test_prices_that_overflowed_as_categories_are_now_learnt_as_numbers():
    assert read([Column("f", "13.44"), Column("f", "\0" + "7")], 13.44, grow=True) == {"f": 13.44}


def test_a_model_of_format_2_keeps_categories_that_now_spell_numbers():
    columns = [Column("f", "$5"), Column("f", "$10")]
    assert read(columns, 10.0, False, began_in_format_1=False) == read(columns, "$10", False)
