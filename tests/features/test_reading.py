"""How values become indices and tokens."""

from datetime import UTC, datetime

import pytest

from latelearn.errors import SettingsError
from latelearn.features.encoder import MAX_TOKENS
from latelearn.features.reader import MAX_CATEGORIES
from latelearn.features.readings import readings
from latelearn.features.roles import FREE, Input
from latelearn.features.table import FEATURE_SHIFT, WORD_BIT
from latelearn.models.spec import ModelSpec
from tests.features.helpers import Bench

TUESDAY = datetime(2024, 1, 30, 18, tzinfo=UTC)


def test_indices_go_by_first_row_and_then_by_name():
    bench = Bench()
    bench.encode([{"z": 1, "m": "x", "b": None}, {"b": 2}])
    assert bench.schema.columns == [Input("m", "category", "x"), Input("z"), Input("b")]
    assert bench.schema.is_category[:3].tolist() == [True, False, False]


def test_names_past_the_last_index_are_left_out_and_counted():
    bench = Bench(max_features=2)
    assert bench.read([{"a": 1, "b": 2}, {"b": 3, "c": 4}]) == [{"a": 1, "b": 2}, {"b": 3}]
    assert bench.stage.ignored == 1


def test_asking_about_a_new_name_does_not_keep_it_from_being_learnt():
    bench = Bench()
    assert bench.read([{"a": 1}], grow=False) == [{}]
    assert bench.read([{"a": 1}]) == bench.read([{"a": 1}], grow=False) == [{"a": 1}]


def test_ids_share_an_index_and_each_has_a_token_of_its_own():
    bench = Bench()
    encoded = bench.encode([{"user": f"u{i}"} for i in range(5000)])
    assert len(bench.schema.columns) == MAX_CATEGORIES + 1
    assert len(set(encoded.token)) == 5000
    assert len({int(token) >> FEATURE_SHIFT for token in encoded.token}) == 1
    assert bench.tokens({"user": "u7"}) == [encoded.token[7]] != bench.tokens({"shop": "u7"})


def test_a_text_gives_each_word_once_whatever_its_case():
    bench = Bench()
    first, second = (
        {token for token in bench.tokens({"note": text}) if token & WORD_BIT}
        for text in ("Call now, call NOW 0800", "now please call 0911")
    )
    assert (len(first), len(first & second)) == (4, 3)  # call, now, and four digits


def test_a_script_without_spaces_is_split_too():
    bench = Bench()
    first, second = (
        set(bench.tokens({"note": t})) for t in ("今天天气非常好啊", "明天会不会下大雨呢")
    )
    assert len(first & second) == 1


def test_a_list_gives_no_index_or_token_twice_and_is_bounded():
    bench = Bench()
    tags = tuple(f"one of the {i} tags{chr(0x400 + i % 200)}" for i in range(900))
    tokens = bench.tokens({"tags": tags, "z": "last"})
    assert len(set(tokens)) == len(tokens) == MAX_TOKENS + 1
    assert bench.read([{"tags": tags}])[0]["tags#other"] == 1


def test_a_date_gives_its_hour_its_weekday_and_its_distance_from_the_row():
    [row] = Bench().read([{"at": TUESDAY}], [TUESDAY.timestamp() + 43_200])
    assert row == pytest.approx(
        {
            "at#hour": 18,
            "at#hour sine": -1,
            "at#hour cosine": 0,
            "at#days before": 0.5,
            "at#Tuesday": 1,
        },
        abs=1e-9,
    )


def test_a_date_in_a_row_with_no_time_gives_its_day():
    [row] = Bench().read([{"at": datetime(1969, 12, 31, 12, tzinfo=UTC)}], [3e-6])
    assert (row["at#day"], row["at#Wednesday"], "at#days before" in row) == (-0.5, 1, False)


def test_the_settings_overrule_what_values_look_like():
    bench = Bench(category=("zip", "job"), text=("url",), number=("price",))
    row = {
        "zip": 2134.0,
        "job": "head of a small firm",
        "url": "a.example/win",
        "price": "$-1,200.5",
    }
    assert bench.read([row]) == [
        {
            "job=head of a small firm": 1,
            "price": -1200.5,
            "url#other": 1,
            "url#length": 13,
            "zip=2134": 1,
        }
    ]
    assert sum(token & WORD_BIT > 0 for token in bench.tokens(row)) == 4


@pytest.mark.parametrize("text", ["unknown", "3 to 4", "1.2.3", "1 5 kg"])
def test_a_number_that_cannot_be_made_out_is_absent_and_counted(text):
    bench = Bench(number=("weight",))
    assert (bench.read([{"weight": text}]), bench.stage.ignored) == ([{}], 1)


def test_a_text_cannot_pass_for_a_derived_column():
    bench = Bench()
    bench.read([{"a": "\0hour", "b": "other"}])
    assert [column.role for column in bench.schema.columns] == ["category", "category"]


def test_a_feature_cannot_be_read_in_two_ways():
    with pytest.raises(SettingsError, match="'zip' is named by both --category and --number"):
        ModelSpec(category=("zip",), number=("zip",))


def test_readings_say_how_each_feature_was_read():
    spec = {"entity": ("card",), "category": ("typo",)}
    bench = Bench(**spec)
    same = {"at": TUESDAY, "card": 7.0, "note": "a note of five words"}
    bench.encode(
        [same | {"x": i, "user": f"u{i}", "mix": (1.0, "a", "b")[i % 3]} for i in range(99)]
    )
    assert readings(ModelSpec(**spec), bench.schema.columns) == {
        "at": "date",
        "card": "entity",
        "mix": "number and category (2 values)",
        "note": "text",
        "user": "id",
        "x": "number",
        "typo": "never seen",
    }


def test_a_burst_of_names_is_let_go_and_its_indices_serve_again():
    bench = Bench(max_features=100)
    bench.feed([{"a": 1, "rare": 1}] * 3 + [{"a": 1, f"junk{i}": 1} for i in range(125)])
    assert (bench.stage.features_in_use, bench.stage.released) == (2, 98)
    assert bench.read([{"a": 1, "new": 2}]) == [{"a": 1, "new": 2}]
    assert bench.schema.columns[:4] == [Input("a"), Input("rare"), Input("new"), FREE]


def test_while_there_is_room_only_a_crowd_of_idle_strays_goes():
    few, many = Bench(), Bench()
    for bench, strays in (few, 20), (many, 200):
        bench.feed([{f"junk{i}": 1} for i in range(strays)] + [{"away": 1}] * 9)
        bench.feed([{"a": 1}] * 8000)
    assert (few.stage.released, many.stage.released, many.stage.features_in_use) == (0, 200, 2)


def test_when_there_is_no_room_the_idlest_go():
    bench = Bench(max_features=16)
    bench.feed([{"old0": 1, "old1": 1}] * 64 + [{f"x{i}": 1 for i in range(15)}] * 128)
    assert bench.stage.released == 2
    assert {c.name for c in bench.schema.columns} == {"", *(f"x{i}" for i in range(15))}
