"""A loaded stream, and what an unbroken worker makes of it, to compare broken runs with."""

import uuid
from dataclasses import replace

from latelearn.errors import StateError
from latelearn.kafka.checkpoints.reader import latest_checkpoint
from latelearn.kafka.stream import Topics
from latelearn_producers.data import open_data
from latelearn_producers.play import play
from latelearn_producers.replay import replay
from latelearn_producers.settings import Scenario
from tests.integration.harness import WorkerProcess, read, write
from tests.streams import assert_same_state

PARTITIONS, MODELS = 6, 2
LEARNT = "latelearn_labels_total"


class LoadedStream:
    """Both topics are full before any worker starts, so every run must come out the same."""

    def __init__(self, connection, folder, rows):
        self.connection, self.folder, self.rows = connection, folder, rows
        self._input = Topics(stream=f"input-{uuid.uuid4().hex[:8]}")
        scenario = Scenario(delay="3000", limit=rows, availability=0.9)
        scenes = play(open_data("synthetic-hyperplane"), scenario)
        replay(scenes, connection, self._input, partitions=PARTITIONS)
        write(connection, self._input.labels, [("bad", b"not JSON")])
        topics = self.new_run()
        with self.worker(topics) as worker:
            self.finish(worker)
        self._states, self._predictions = self._outcome(topics)
        assert len(self._predictions) == rows

    def new_run(self):
        source = self._input
        own = f"run-{uuid.uuid4().hex[:8]}"
        return replace(
            source, stream=own, features_topic=source.features, labels_topic=source.labels
        )

    def worker(self, topics, *flags, session=3):
        quick = ("--checkpoint-interval", 0.2, "--session-timeout", session, "--models", MODELS)
        return WorkerProcess(self.connection, topics, self.folder, *quick, *flags)

    def saved_labels(self, topics):
        def of(partition):
            try:
                return latest_checkpoint(self.connection, topics, partition).header.report["labels"]
            except StateError:
                return 0

        return sum(map(of, range(MODELS)))

    def finish(self, worker):
        worker.wait_for_total(LEARNT, self.rows)
        worker.wait_for_total("latelearn_dead_letters_total", 1)
        assert worker.total(LEARNT) == worker.total("latelearn_predictions_total") == self.rows
        worker.stop()

    def assert_unbroken(self, topics, *, exactly_once):
        states, predictions = self._outcome(topics)
        for state, expected in zip(states, self._states, strict=True):
            assert_same_state(state, expected)
        letters = len(read(self.connection, topics.dead_letters))
        if exactly_once:
            is_same = predictions == self._predictions and letters == 1
        else:
            is_same = set(predictions) == set(self._predictions) and letters >= 1
        assert is_same, (len(predictions), len(set(predictions)), letters)

    def _outcome(self, topics):
        states = [latest_checkpoint(self.connection, topics, p).state for p in range(MODELS)]
        messages = sorted(read(self.connection, topics.predictions), key=lambda m: m.partition())
        return states, [(m.partition(), m.key(), m.value()) for m in messages]
