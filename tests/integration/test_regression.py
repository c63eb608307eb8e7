import json

from latelearn.kafka.topics import ensure_topics
from tests.integration.harness import WorkerProcess, json_of, latelearn, read_json, write
from tests.metrics.scores.trips import trips, write_trips

ROWS, DELAY = 6000, 50


def answers(records):
    """A prediction that is sent again after a crash must be the same one."""
    return {(r["id"], r["prediction"], *(r["interval"] or ())) for r in records}


def test_a_worker_gives_the_numbers_and_intervals_of_evaluate_through_kill_9(
    broker, topics, tmp_path
):
    task, offline = ("--task", "regression"), tmp_path / "predictions"
    data = write_trips(tmp_path / "trips.csv", ROWS), "--delay", DELAY
    result = json_of(latelearn("evaluate", *data, *task, "--predictions", offline, "--json"))
    features, minutes = trips(ROWS)
    rows = [(str(i), {"features": row, "time": i}) for i, row in enumerate(features)]
    labels = [(str(i), {"label": y, "time": i + DELAY}) for i, y in enumerate(minutes)]
    ensure_topics(broker, topics)
    write(broker, topics.labels, [("0", {"label": "soon", "time": 0})])

    # The first worker is killed after a checkpoint, and the second with its work unsaved.
    for first, stop, interval in (0, 2000, 0.2), (2000, 4000, 600), (4000, ROWS + DELAY, 600):
        write(broker, topics.features, rows[first:stop])
        write(broker, topics.labels, labels[max(0, first - DELAY) : stop - DELAY])
        flags = (*task, "--checkpoint-interval", interval, "--session-timeout", 6)
        with WorkerProcess(broker, topics, tmp_path, *flags) as worker:
            worker.wait_for_total("latelearn_labels_total", stop - DELAY)
            if not first:
                worker.wait_for_total("latelearn_checkpoint_age_seconds", 2)
            if stop > ROWS:
                assert worker.total("latelearn_dead_letters_total") == 1
                for score in "mae", "rmse", "coverage":
                    assert worker.total(f"latelearn_{score}") == result[score]
                worker.stop()

    expected = answers(map(json.loads, offline.read_text().splitlines()))
    assert answers(read_json(broker, topics.predictions)) == expected
    assert len(expected) == ROWS
    assert 0.87 < result["coverage"] < 0.93
