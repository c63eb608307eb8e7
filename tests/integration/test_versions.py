"""The commands for versions, on a real worker."""

from latelearn.kafka.checkpoints.reader import latest_checkpoint
from latelearn.kafka.topics import ensure_topics
from tests.integration.harness import WorkerProcess, json_of, latelearn, read_json, write

LEARNT, BATCH, DELAY = "latelearn_labels_total", 1000, 20


def test_bad_labels_are_rolled_back_and_the_model_replaced_with_nothing_lost(
    broker, topics, tmp_path
):
    def run(*arguments):
        return latelearn(*arguments, connection=broker, topics=topics)

    def send(batch, flipped=False):
        numbers = range(batch * BATCH, (batch + 1) * BATCH)
        rows = [(str(i), {"features": {"x": i % 7}, "time": i}) for i in numbers]
        due = [i - DELAY for i in numbers if i >= DELAY]
        labels = [(str(i), {"label": (i % 7 > 3) != flipped, "time": i + DELAY}) for i in due]
        write(broker, topics.features, rows)
        write(broker, topics.labels, labels)
        worker.wait_for_total(LEARNT, numbers.stop - DELAY)

    def versions():
        return json_of(run("model", "versions", "--json"))["versions"]

    ensure_topics(broker, topics, 2)
    run("evaluate", "synthetic-sea", "--limit", 99, "--model=aux-net", "--save", tmp_path / "new")
    flags = "--model", "skipe-rnn", "--version-interval", 1, "--max-idle", 2, "--models", 2
    with WorkerProcess(broker, topics, tmp_path, *flags) as worker:
        send(0)
        good = worker.wait_for(
            lambda: (found := versions())[-1]["rows"] > 400 and found[-1], "a version"
        )
        assert good["accuracy"] > 0.8
        send(1, flipped=True)
        assert "to undo, roll back to" in run("model", "rollback", "--to", good["version"]).stdout
    with WorkerProcess(broker, topics, tmp_path, *flags) as worker:
        send(2)
        run("model", "replace", tmp_path / "new")
    with WorkerProcess(broker, topics, tmp_path, *flags) as worker:
        send(3)
        assert worker.total("latelearn_model_changes_total") == 4
        worker.stop()
    answers = sorted(read_json(broker, topics.predictions), key=lambda answer: int(answer["id"]))
    assert [int(answer["id"]) for answer in answers] == list(range(4 * BATCH))
    right = [answer["prediction"] == (i % 7 > 3) for i, answer in enumerate(answers)]
    assert sum(right[2 * BATCH - 20 : 2 * BATCH]) < 15 < 17 < sum(right[2 * BATCH : 2 * BATCH + 20])
    assert answers[2 * BATCH]["version"] > answers[2 * BATCH - 1]["version"]
    assert answers[-1]["model"] == "aux-net"
    saved = [latest_checkpoint(broker, topics, n).header.report["labels"] for n in range(2)]
    assert sum(saved) == 4 * BATCH - DELAY
    assert "before rollback" in run("model", "versions").stdout
