"""promtool plays made-up series, a sample a minute, through the alert rules and the queries."""

import pytest
import yaml

from grafana import queries
from tests.deploy.tools import DEPLOY, ROOT, read_yaml, run_tool

GROUPS = read_yaml("deploy/prometheus/alerts.yml")["groups"]
RULES = [rule for group in GROUPS for rule in group["rules"] if "alert" in rule]
OWNER = 'stream="s", model="m", partition="0"'
BUSY = {"predictions_total": "1000+60x90", "labels_total": "900+60x90"}
SCORED = {"scored_total": "5000x90", "recent_no_change_accuracy": "0.6x90"}
LAG, DEAD = 'consumer_lag input="features"', 'dead_letters_total reason="no_id"'
CAME, FULL = "label_delay_seconds_count", 'rows_expired_total limit="count"'
LOST, ROUTE_LAG = 'serve_unrecorded_rows_total reason="queue_full"', 'route_lag input="features"'
ANSWERED, FAILED = (f'serve_requests_total code="{code}"' for code in (200, 503))
# A sound model on a stream with 0.5% of positives, which flags 3% of its rows.
FRAUD = {
    "predictions_total": "100000+60x90",
    "scored_total": "50000x90",
    "classes": "2x90",
    "recent_accuracy": "0.97x90",
    "recent_no_change_accuracy": "0.99x90",
    "recent_majority_accuracy": "0.995x90",
    "recent_positives": "110x90",
    "recent_positive_share": "0.005x90",
    "recent_flagged_share": "0.03x90",
    "recent_roc_auc": "0.85x90",
    "recent_calibration": "1.2x90",
}
UNSCORED = {"predictions_total": "100000+60x90"}
HALF_SCORED = {
    "predictions_total": "10000x90",
    "rows_repeated_total": "0x90",
    "scored_total": "5000x90",
    "scored_share": "0.5x90",
}
TRIPS = {
    "scored_total": "5000x90",
    "recent_last_value_mae": "9x90",
    "recent_running_mean_mae": "7x90",
}
MOVES = 'feature_alarms_total feature="price"'

# Each case: the series, the minutes at which the alert is firing, and those at which it is not.
# A series is "name [label] [@instance]".
CASES = {
    "AccuracyBelowBaseline": {
        "below no-change": (
            SCORED | {"recent_accuracy": "0.8x9 0.5x80", "recent_majority_accuracy": "0.4x90"},
            [26],
            [20],
        ),
        "below majority, across a move": (
            SCORED
            | {"recent_accuracy": "0.7x9 stale", "recent_accuracy @b": "_x9 0.7x80"}
            | {"recent_majority_accuracy": "0.9x90"},
            [16],
            [10],
        ),
        "within noise": (
            SCORED | {"recent_accuracy": "0.59x90", "recent_majority_accuracy": "0.4x90"},
            [],
            [60],
        ),
        "a new model": (
            SCORED
            | {"recent_accuracy": "0.1x90", "recent_majority_accuracy": "0.4x90"}
            | {"scored_total": "200x90"},
            [],
            [60],
        ),
    },
    "FlagsNothing": {
        "nothing": (FRAUD | {"recent_flagged_share": "0.03x9 0x80"}, [26], [20]),
        "one row in 10,000": (FRAUD | {"recent_flagged_share": "0.0001x90"}, [16], []),
        "before any score": (UNSCORED | {"recent_flagged_share": "0x90"}, [16], []),
        "a new model": ({"predictions_total": "900x90", "recent_flagged_share": "0x90"}, [], [60]),
    },
    "FlagsTooMuch": {
        "everything": (FRAUD | {"recent_flagged_share": "0.03x9 1x80"}, [16], [12]),
        "a third": (FRAUD | {"recent_flagged_share": "0.33x90"}, [6], []),
        "before any score": (UNSCORED | {"recent_flagged_share": "1x90"}, [6], []),
        "most rows are positive": (
            FRAUD | {"recent_flagged_share": "0.98x90", "recent_positive_share": "0.94x90"},
            [],
            [60],
        ),
    },
    "OneClass": {
        "from the start": (UNSCORED | {"classes": "1x90"}, [16], [10]),
        "after a warm start": (FRAUD | {"recent_positive_share": "1x90"}, [16], []),
    },
    "RanksByChance": {
        "by chance": (FRAUD | {"recent_roc_auc": "0.5x90"}, [16], [10]),
        "few positives": (
            FRAUD | {"recent_roc_auc": "0.5x90", "recent_positives": "9x90"},
            [],
            [60],
        ),
    },
    "Miscalibrated": {
        "too high": (FRAUD | {"recent_calibration": "150x90"}, [16], [10]),
        "too low": (FRAUD | {"recent_calibration": "0.3x90"}, [16], []),
        "none at all": (FRAUD | {"recent_calibration": "0x90"}, [16], []),
    },
    "ErrorAboveBaseline": {
        "above the mean's": (TRIPS | {"recent_mae": "5x9 8x80"}, [26], [20]),
        "within noise": (TRIPS | {"recent_mae": "7.1x90"}, [], [60]),
    },
    "IntervalsTooNarrow": {"a fall": (TRIPS | {"recent_coverage": "0.87x29 0.7x60"}, [46], [40])},
    "LabelsStopped": {
        "held until they settle": (BUSY | {"labels_total": "9x90", CAME: "900+60x90"}, [], [60]),
        "stopped while held ones settle": (BUSY | {CAME: "1000x90"}, [31], []),
        "a positive an hour": (
            {
                "predictions_total": "100000+3x600",
                CAME: " ".join(f"{500 + n}x59" for n in range(10)),
            },
            [],
            [59, 119, 599],
        ),
        "a positive an hour, then none": (
            {"predictions_total": "100000+3x3000", CAME: "499 500x3000"},
            [2950],
            [900],
        ),
        "ten positives an hour, then none": (
            {"predictions_total": "100000+33x300", CAME: "499 500x300"},
            [200],
            [60],
        ),
        "stopped, then back": (BUSY | {"labels_total": "0+60x10 600x40 660+60x30"}, [41], [35, 53]),
        "an idle stream": ({"predictions_total": "500x90", "labels_total": "400x90"}, [], [60]),
        "the first labels are not yet due": (BUSY | {"labels_total": "0x90"}, [], [60]),
        "a crash": (BUSY | {"labels_total": "900+60x30 2600+60x50"}, [], [31, 47, 62]),
    },
    "ScoresCoverFewRows": {
        "half have expired": (HALF_SCORED | {"rows_waiting": "100x90"}, [16], [10]),
        "half still wait": (HALF_SCORED | {"rows_waiting": "5000x90"}, [], [60]),
    },
    "RowsDropped": {"for room": ({FULL: "0x30 500x60"}, [32], [29, 48])},
    "RowsDoNotFit": {
        "a renamed field": (BUSY | {"rows_unfit_total": "0x9 60+60x30"}, [17], [11]),
        "a few": (BUSY | {"rows_unfit_total": "0+5x40"}, [], [20]),
    },
    "LagGrowing": {
        "growing": ({LAG: "0+5000x60"}, [15], [10]),
        "a backlog that shrinks": ({LAG: "900000-5000x60"}, [], [30]),
        "small": ({LAG: "0+10x60"}, [], [30]),
    },
    "PartitionStalled": {
        "stalled": ({'partitions_stalled input="labels"': "1x1 0x9 1x30"}, [16], [3, 12])
    },
    "CheckpointStale": {
        "busy": (BUSY | {"checkpoint_age_seconds": "0+60x60"}, [17], [14]),
        "idle": (
            {"predictions_total": "0+60x5 300x60", "labels_total": "0x65"}
            | {"checkpoint_age_seconds": "0x5 60+60x60"},
            [],
            [22, 40],
        ),
        "fresh": (BUSY | {"checkpoint_age_seconds": "5x60"}, [], [30]),
    },
    "DeadLetters": {
        "one more": ({DEAD: "0x30 1x60"}, [32, 44], [29, 48]),
        "before the first scrape": ({DEAD: "3x60"}, [1], [17]),
        "a crash replays old ones": ({DEAD: "7x30 5 6 7x30"}, [], [31, 33, 40, 47, 48]),
        "another model brings old ones": (
            {DEAD: "7x30 stale", f'{DEAD} model="panel"': "_x31 7x30"},
            [],
            [33, 47],
        ),
        "a move brings old ones": ({DEAD: "7x30 stale", f"{DEAD} @b": "_x32 7x30"}, [], [33, 47]),
    },
    "CheckpointDamaged": {
        "at a restore": ({"checkpoint_fallbacks_total": "_x5 1x90"}, [6], [70]),
        "never": ({"checkpoint_fallbacks_total": "0x90"}, [], [6, 70]),
    },
    "PartitionUnowned": {
        "gone": ({"predictions_total": "5x10 stale"}, [17], [14]),
        "merged": (
            {
                'predictions_total partition="1"': "5x10 stale",
                "predictions_total": "5x60",
                "models": "2x10 1x50",
            },
            [],
            [17, 30],
        ),
        "moved": (
            {"predictions_total": "5x10 stale", "predictions_total @b": "_x12 5x60"},
            [],
            [17, 30],
        ),
    },
    "RestoreStuck": {"stuck": ({"partitions_unserved": "1x2 0x9 1x30"}, [19], [6, 16])},
    "ErrorsRose": {
        "an alarm": ({"error_alarms_total": "2x30 3x60"}, [32], [29, 48]),
        "a crash replays one": ({"error_alarms_total": "2x30 1 2x60"}, [], [32, 46, 47]),
    },
    "SuspectLabels": {
        "left alone": (
            {"label_alarms_total": "0x9 1x400", "version_before_label_alarm": "_x10 7x400"},
            [11, 300],
            [8, 380],
        ),
        "rolled back": (
            {"label_alarms_total": "0x9 1x60", "version_before_label_alarm": "_x10 7x9 stale"},
            [11],
            [22],
        ),
    },
    "FeatureMoved": {
        "newly listed": ({MOVES: "_x30 1x60"}, [31], [29, 48]),
        "listed but still": ({MOVES: "0x60"}, [], [1, 30]),
    },
    "ChallengerFailed": {
        "once": ({"challenger_failures_total": "0x9 1x90"}, [11], [8, 75]),
        "before the first scrape": ({"challenger_failures_total": "1x90"}, [1], [65]),
    },
    "ServeLosesRows": {"a full queue": ({LOST: "0x9 40x30"}, [11], [8, 22])},
    "ServeWithoutKafka": {
        "one of two": ({"serve_kafka_up": "1x30", "serve_kafka_up @b": "1x9 0x20"}, [13], [11])
    },
    "ServeRefusedModel": {"once": ({"serve_model_failures_total": "0x9 1x30"}, [11], [8, 27])},
    "ServeErrors": {
        "one in 20": ({ANSWERED: "0+1900x30", FAILED: "0+100x30"}, [8], []),
        "one in 1,000": ({ANSWERED: "0+1000x30", FAILED: "0+1x30"}, [], [20]),
    },
    "RouteBehind": {
        "growing": ({ROUTE_LAG: "0+5000x60"}, [15], [10]),
        "a backlog that shrinks": ({ROUTE_LAG: "900000-5000x60"}, [], [30]),
    },
    "RouteRestarting": {
        "again and again": ({"route_restarts_total": "0+2x60"}, [15], [9]),
        "a failover": ({"route_restarts_total": "0x9 5x60"}, [], [12, 19, 22]),
    },
}


def _series(key, values):
    rest, _, instance = key.partition(" @")
    name, *own = rest.split()
    given = [*OWNER.split(", "), *own, f'instance="{instance or "a"}"']
    labels = ", ".join({label.partition("=")[0]: label for label in given}.values())
    return {"series": f"latelearn_{name}{{{labels}}}", "values": values}


def _check(tmp_path, series, expectations):
    """`expectations` are (query, minute, value)."""
    test = {
        "interval": "1m",
        "input_series": [_series(key, values) for key, values in series.items()],
        "promql_expr_test": [
            {"expr": query, "eval_time": f"{minute}m", "exp_samples": [{"value": value}]}
            for query, minute, value in expectations
        ],
    }
    suite = {"rule_files": [str(DEPLOY / "prometheus" / "alerts.yml")], "tests": [test]}
    (tmp_path / "test.yml").write_text(yaml.safe_dump(suite))
    run_tool("promtool", "test", "rules", tmp_path / "test.yml")


@pytest.mark.parametrize(("alert", "case"), [(a, c) for a, cases in CASES.items() for c in cases])
def test_an_alert_fires_when_it_should_and_only_then(tmp_path, alert, case):
    series, firing, quiet = CASES[alert][case]
    count = f'count(ALERTS{{alertname="Latelearn{alert}", alertstate="firing"}}) or vector(0)'
    _check(tmp_path, series, [(count, at, int(at in firing)) for at in firing + quiet])


def test_a_sound_model_of_rare_positives_raises_no_alert(tmp_path):
    _check(tmp_path, FRAUD, [("count(ALERTS) or vector(0)", 80, 0)])


def test_every_alert_is_tested_documented_and_says_what_to_do():
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    assert [rule["alert"] for rule in RULES] == [f"Latelearn{name}" for name in CASES]
    for rule in RULES:
        assert f"`{rule['alert']}`" in manual
        assert rule["annotations"]["description"].count(". ") >= 2


def _total(query):
    plain = query.replace(queries.SELECTED, "").replace("$__rate_interval", "4m")
    return f"sum({queries.total(plain)})"


def test_a_crash_makes_no_spike_in_the_dashboards_rates(tmp_path):
    series = {"labels_total": "1000000+60x10 1000500+60x20"}
    speed, rise = _total(queries.speed("labels_total")), _total(queries.rise("labels_total"))
    steady = [(f"round({speed}, 0.01)", at, 1) for at in (9, 20)]
    bounded = [(f"{speed} <= bool 1.01", at, 1) for at in range(10, 17)]
    bounded += [(f"abs({rise} - 150) <= bool 150", at, 1) for at in range(10, 17)]
    stock = [("sum(rate(latelearn_labels_total[4m])) > bool 1000", 12, 1)]
    _check(tmp_path, series, steady + bounded + stock)


def test_the_dashboard_marks_a_change_of_model_once(tmp_path):
    changes = 'model_changes_total kind="replace"'
    series = {changes: "0x9 stale", f'{changes} model="panel"': "_x10 1x9 stale"}
    series[f'{changes} model="panel" @b'] = "_x22 1x9"
    query = queries.changes().replace(queries.OF_STREAM, "").replace("$__interval", "1m")
    _check(tmp_path, series, [(f"count({query}) or vector(0)", m, int(m == 10)) for m in range(30)])


def test_a_partition_that_two_workers_report_counts_once(tmp_path):
    series = {"labels_total": "1000+60x12 stale", "labels_total @b": "_x10 1600+60x20"}
    level, speed = _total(queries.level("labels_total")), _total(queries.speed("labels_total"))
    rates = [(f"round({speed}, 0.01)", at, 1) for at in range(9, 17)]
    _check(tmp_path, series, [(level, 11, 1660), *rates])
