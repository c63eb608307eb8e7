"""The real HTTP server and real models, with a list in place of Kafka."""

import asyncio
import threading
from contextlib import ExitStack
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from latelearn.formats.batches import Labels, Rows
from latelearn.formats.decoder import Decoder
from latelearn.formats.features import Features
from latelearn.formats.shape import RecordShape
from latelearn.join.limits import Limits
from latelearn.join.merge import merge
from latelearn.local_broker.broker import free_port
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.serving.answering import Models, ServedModel
from latelearn.serving.app import Service
from latelearn.serving.metrics import ServeMetrics
from latelearn.serving.run import listen
from latelearn.serving.settings import Listening
from latelearn.training.learner import Learner
from tests.integration.serving import post


@pytest.fixture(scope="session")
def trained():
    """Makes a model that has learnt `label_of(amount)`, beside a feature of no use."""

    def train(label_of, **spec):
        values, times = np.random.default_rng(0).normal(size=(1500, 2)), np.arange(1500.0)
        ids, learner = list(map(str, times)), Learner(Predictor(ModelSpec(**spec)), Limits())
        rows = Rows(ids, times, Features.from_matrix(["amount", "noise"], values))
        labels = Labels(ids, times, list(map(label_of, values[:, 0].tolist())), times >= 0)
        learner.apply(rows, labels, merge(times, times))
        return ServedModel(learner.predictor, learner.predictor.model.spec.name, 7, 0.0)

    return train


@pytest.fixture
def start():
    """Starts a server with these models, one for each partition."""

    def start_one(*models, shape=None, token=None, most_bytes=1 << 20):
        decoder = Decoder(shape or RecordShape())
        by_partition = {number: model for number, model in enumerate(models) if model}
        source = SimpleNamespace(problem="not read yet", is_alive=lambda: True)
        source.models = Models(decoder, len(models), len(models), by_partition) if models else None
        port, recorded = free_port(), []
        sink = SimpleNamespace(record=recorded.extend, most_bytes=most_bytes)
        service = Service(source, sink, ServeMetrics("test"), token)
        site = listen(service, Listening(port=port))
        run(site.__aenter__())
        stop = cache(lambda: run(site.__aexit__(None, None, None)))
        stack.callback(stop)
        return SimpleNamespace(
            port=port,
            source=source,
            recorded=recorded,
            stop=stop,
            post=lambda *a, **k: post(port, *a, **k),
        )

    def run(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    with asyncio.Runner() as runner, ExitStack() as stack:
        loop = runner.get_loop()
        (thread := threading.Thread(target=loop.run_forever)).start()
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, loop.stop)
        yield start_one
