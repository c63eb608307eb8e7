import json

from tests.integration.harness import Process, WorkerProcess, json_of, latelearn, read_json, write
from tests.scoring.trips import write_trips

ROWS, LEARNT = 6000, "latelearn_labels_total"


def test_a_worker_gives_the_numbers_and_intervals_of_evaluate_through_kill_9(
    broker, topics, tmp_path
):
    data = (write_trips(tmp_path / "trips.csv", ROWS), "--delay", 50, "--task", "regression")
    offline = tmp_path / "predictions"
    result = json_of(latelearn("evaluate", *data, "--predictions", offline, "--json"))
    flags = ("--task", "regression", "--checkpoint-interval", 0.2, "--session-timeout", 2)
    with WorkerProcess(broker, topics, tmp_path, *flags) as worker:
        worker.wait_until_ready()
        with Process(broker, topics, tmp_path, "replay", *data, "--rate", 1000) as replay:
            worker.wait_for_total(LEARNT, ROWS // 3)
            worker.kill()
            assert replay.process.wait() == 0
    write(broker, topics.labels, [("0", {"label": "soon"})])
    with WorkerProcess(broker, topics, tmp_path, *flags) as worker:
        worker.wait_for_total(LEARNT, ROWS)
        worker.wait_for_total("latelearn_dead_letters_total", 1)
        for score in "mae", "rmse", "coverage":
            assert worker.total(f"latelearn_{score}") == result[score]
        worker.stop()

    def answers(records):
        """A prediction that was sent again after the crash must be the same one."""
        return {(r["id"], r["prediction"], *(r["interval"] or ())) for r in records}

    expected = answers(map(json.loads, offline.read_text().splitlines()))
    assert answers(read_json(broker, topics.predictions)) == expected
    assert len(expected) == ROWS
    assert 0.87 < result["coverage"] < 0.93
