"""A server's entities, beside a real trainer whose checkpoints it follows."""

import json
import tracemalloc

import msgspec
import numpy as np
import pytest

from latelearn.formats.decoder import Decoder
from latelearn.formats.shape import RecordShape
from latelearn.kafka.headers import ANSWER, VALUES
from latelearn.kafka.transport import Fetched, Record
from latelearn.serving import fresh
from latelearn.serving.answering import ServedModel
from latelearn.serving.fresh import FreshEntities
from latelearn.serving.row import Row
from latelearn.storage.checkpoint import Archive
from latelearn.storage.given import GivenSettings
from tests.entities.payments import frame_of
from tests.entities.test_in_the_learner import burst, bursts, driver_of
from tests.kafka.driver import NOW, TOPICS, Driver, record, row

DECODER = Decoder(RecordShape())


class Server:
    """What the follower does, with the driver's checkpoints in place of Kafka."""

    def __init__(self, driver):
        self.driver, self.archive, self.entities, self.read_to = driver, Archive(0), None, 0
        self.follow()

    def follow(self):
        for key, value in self.driver.checkpoint().items():
            self.archive.add(key, value)
        loaded = self.archive.load()
        self.predictor = loaded.model().predictor()
        reading, [self.offset] = (
            self.predictor.features.entities,
            loaded.header.offsets[TOPICS.features],
        )
        if self.entities:
            self.entities.follow(loaded, reading, DECODER, {0: self.offset}, {0: self.read_to})
        self.entities = self.entities or FreshEntities(loaded, reading)

    def answer(self, value, counts=True):
        own = Row(0, int(NOW * 1000), None, json.dumps(value).encode())
        return own, self.entities.answer(DECODER.rows([own]).batch, [own], counts=counts)

    def find(self, value, offset):
        self.entities.add(*DECODER.rows([record(value, offset=offset)])[:2])
        self.read_to = offset + 1

    def count(self, card):
        values = self.answer(row("ask", NOW, card=card), counts=False)[1]
        return frame_of(values)["card: count in 1h"][0] - 1


@pytest.fixture(scope="module")
def checkpoints():
    driver = driver_of()
    driver.poll(*bursts(3000))
    driver.checkpoint()
    return driver.checkpoints


def test_a_burst_over_http_gets_the_topics_answers(checkpoints, start):
    driver = driver_of(dict(checkpoints))
    driver.trainer.start.journal.must_restart = True
    own = Server(driver)
    server = start(ServedModel(own.predictor, "skipe-rnn", 1, 0.0, own.entities))
    assert server.post(burst(7)[0], "?record=false")[0] == 200
    answers = [server.post(each)[1] for each in burst(7)]
    assert answers[-1]["probabilities"]["1"] > 0.8
    assert answers[-1]["probabilities"] == pytest.approx(
        driver.poll(burst(7), after=5)[-1]["probabilities"], abs=0.05
    )
    assert server.post(burst(7)[0])[1] == answers[0], "a retry is not a seventh payment"
    assert all(each.values for each in server.recorded)


@pytest.mark.parametrize("seed", range(5))
def test_each_row_counts_once_however_answers_the_topic_and_checkpoints_interleave(seed):
    rng = np.random.default_rng(seed)
    driver = Driver(given=GivenSettings(spec={"entity": ("card",), "windows": ("1h",)}))
    server, topic, on_their_way, known, applied = Server(driver), [], [], {}, 0
    for n in range(250):
        new = row(f"r{n}", NOW - 300 + n, card=f"c{rng.integers(6)}")
        match rng.integers(6):
            case 0:
                server.answer(new)
                on_their_way.append(known.setdefault(new["id"], new))
            case 1:
                topic.append(new)
            case 2 if on_their_way:
                topic.append(on_their_way.pop(0))
            case 3:
                stop = int(rng.integers(applied, len(topic) + 1))
                driver.poll(topic[applied:stop], after=1)
                applied = stop
            case 4 | 5 as step:
                for offset in range(server.read_to, len(topic)):
                    server.find(known.setdefault(topic[offset]["id"], topic[offset]), offset)
                if step == 5:
                    server.follow()
        for card in ("c0", "c1"):
            assert server.count(card) == sum(r["features"]["card"] == card for r in known.values())


def test_the_worker_trains_on_the_values_that_were_served():
    driver = Driver(given=GivenSettings(spec={"entity": ("card",), "windows": ("1h",)}))
    server = Server(driver)
    for each in burst("c")[:3]:  # which never reach the worker
        server.answer(each)
    own, _ = server.answer(burst("c")[3])
    answer = msgspec.json.encode({"id": "c-3", "prediction": None, "model": "m", "version": 1})
    records = [
        Record(n, own.timestamp, None, value, [(ANSWER, answer), (VALUES, values)])
        for n, (value, values) in enumerate([(own.value, own.values), (own.value, b"other")])
    ]
    driver.trainer.inbox.rows.add({0: Fetched(0, records, 2, 2, NOW, 1)}, NOW)
    assert [driver.poll(after=5), driver.trainer.counts["answers_other_values"]][1] == 1
    _, entries = driver.learner.join.payload.groups["entries"]
    columns = [driver.learner.predictor.schema.columns[i] for i in entries["indices"][:40]]
    count = next(i for i, each in enumerate(columns) if (each.role, each.window) == ("count", "1h"))
    assert entries["values"][count] == pytest.approx(np.log(4))


def test_large_rows_that_no_checkpoint_covers_are_let_go(checkpoints, monkeypatch):
    monkeypatch.setattr(fresh, "MOST_BYTES", 100_000)
    driver = driver_of(dict(checkpoints))
    driver.trainer.start.journal.must_restart = True
    server = Server(driver)
    tracemalloc.start()
    for i in range(200):
        server.answer(row(f"big{i}", NOW, card="c") | {"padding": "x" * 30_000})
    held = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, __file__)])
    tracemalloc.stop()
    assert sum(each.size for each in held.statistics("filename")) < 300_000
    assert server.count("c") == 200
