"""Puts Faust on a batch path. Every private name of Faust and aiokafka that we use is here.

Faust keeps its consumer, group, assignor, agent and signals, but spends several asyncio tasks on
each event. So one event is one whole poll. The consumer polls only when the agent has dealt with
the last one, and reads where the worker's `Request` says, whatever the group has committed.
"""

import asyncio
from bisect import bisect_left
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import suppress
from operator import attrgetter
from typing import Any, Self, TypeVar

import faust
import uvloop
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.consumer import fetcher as aiokafka_fetcher
from aiokafka.consumer.fetcher import FetchResult, PartitionRecords
from aiokafka.errors import CommitFailedError, ConsumerStoppedError, KafkaError
from aiokafka.record.memory_records import MemoryRecords
from faust.app import base
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from latelearn.kafka.inbox import Fetched
from latelearn.kafka.worker import Place, Poll, Request
from latelearn.records.events import Record

_MOST_RECORDS = 8192  # of one topic's partition in one poll, give or take a batch
# A fetch that leaves a partition out holds up that partition's next one, so it must be short.
_FULL_FETCH_WAIT_MS, _PARTIAL_FETCH_WAIT_MS = 500, 5
_NOWHERE = TopicPartition("", 0)  # `getmany` of no partition would mean all of them
_T = TypeVar("_T")


class _Batch:
    """A producer's batch, posing as its own one record so that aiokafka loops only over batches.

    aiokafka still checks it, and drops it if its transaction was aborted.
    """

    def __init__(self, batch: Any) -> None:
        self._batch = batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Self]:
        self.records = list(self._batch)
        if self.records:
            self.offset = self.records[-1].offset
            yield self


class _Batches:
    def __init__(self, data: bytes) -> None:
        self._batches = MemoryRecords(data)
        self.has_next, self.size_in_bytes = self._batches.has_next, self._batches.size_in_bytes

    def next_batch(self) -> Any:
        batch = self._batches.next_batch()
        return batch if batch.is_control_batch else _Batch(batch)


def _get_all(result: Any, _: object = None) -> list[Record]:
    """In place of `FetchResult.getall`."""
    records: list[Record] = []
    if not (result.check_assignment(result._topic_partition) and result.has_more()):
        return records
    first = result._partition_records.next_fetch_offset
    for batch in result._partition_records:
        records += batch.records
        if len(records) >= _MOST_RECORDS:
            break
    result._update_position()
    if len(records) < _MOST_RECORDS:
        result._partition_records = None
    del records[: bisect_left(records, first, key=attrgetter("offset"))]  # a seek within a batch
    return records


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    app: "BatchApp"

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        self._assignor = self.app.assignor  # it keeps a partition of both topics together
        self._may_fetch = True
        self._commits: set[asyncio.Task[None]] = set()
        return AIOKafkaConsumer(
            **self.app.consumer_settings,
            group_id=self.app.conf.id,
            partition_assignment_strategy=[self._assignor],
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
        )

    async def on_start(self) -> None:
        await super().on_start()
        aiokafka_fetcher.MemoryRecords = _Batches
        PartitionRecords._consumer_record = staticmethod(lambda _, batch: batch)
        FetchResult.getall = _get_all
        consumer = self._ensure_consumer()
        fetcher, plan = consumer._fetcher, consumer._fetcher._get_actions_per_node

        def plan_with_wait(assignment: Any) -> Any:
            is_partial = fetcher._records or consumer.paused()
            fetcher._fetch_max_wait_ms = (
                _PARTIAL_FETCH_WAIT_MS if is_partial else _FULL_FETCH_WAIT_MS
            )
            fetches, *rest = plan(assignment)
            return fetches if self._may_fetch else [], *rest

        fetcher._get_actions_per_node = plan_with_wait

    def run(self, work: Coroutine[Any, Any, _T]) -> asyncio.Future[_T]:
        """In this thread. Faust's own way spends half a dozen tasks on a call."""
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.thread_loop))

    async def poll(self, request: Request) -> Poll:
        consumer = self._ensure_consumer()
        if request.rejoin:
            consumer._coordinator.request_rejoin()
        if request.commit:
            task = asyncio.create_task(self.commit_quietly(request.commit))
            self._commits.add(task)
            task.add_done_callback(self._commits.discard)
        assignment, wanted = self._assignment(), self._aim(request)
        timeout_ms = int(request.timeout * 1000)
        if not self._may_fetch:
            self._may_fetch = True
            consumer._fetcher._notify(consumer._fetcher._wait_consume_future)
        records = await consumer.getmany(*wanted or [_NOWHERE], timeout_ms=timeout_ms)
        if assignment is not self._assignment() or assignment is None or not assignment.active:
            return {}
        states = {place: assignment.state_value(place) for place in wanted}
        # Fetching ahead helps a backlog. Live, the answer would go stale while the agent works.
        self._may_fetch = any(state.position < (state.lso or 0) for state in states.values())
        return {
            place: Fetched(
                request.positions[place],
                records.get(place, ()),
                state.position,
                state.lso,
                (state.timestamp or 0) / 1000,
            )
            for place, state in states.items()
        }

    async def commit_quietly(self, offsets: Mapping[Place, int]) -> None:
        consumer = self._ensure_consumer()
        ours = {place: offsets[place] for place in consumer.assignment() if place in offsets}
        with suppress(KafkaError, CommitFailedError):  # nothing of ours depends on it
            await consumer.commit(ours)

    def _assignment(self) -> Any:
        subscription = self._ensure_consumer()._subscription.subscription
        return subscription and subscription.assignment

    def _aim(self, request: Request) -> list[TopicPartition]:
        """Seek, pause and resume as the request says, and return what is to be fetched."""
        consumer, assignment, wanted = self._ensure_consumer(), self._assignment(), []
        for place in consumer.assignment():
            state, position = assignment.state_value(place), request.positions.get(place)
            if position is not None and (
                not state.has_valid_position or state.position != position
            ):
                consumer.seek(place, position)
            if position is not None and place not in request.full:
                wanted.append(place)
                if state.paused:
                    consumer.resume(place)
            elif not state.paused:
                consumer.pause(place)
        return wanted


class _Consumer(driver.Consumer):
    app: "BatchApp"
    _thread: _ConsumerThread

    def _new_consumer_thread(self) -> _ConsumerThread:
        own = uvloop.new_event_loop()
        return _ConsumerThread(self, loop=self.loop, thread_loop=own, beacon=self.beacon)

    async def seek_to_committed(self) -> Mapping[TP, int]:
        return {}

    async def _drain_messages(self, fetcher: Any) -> None:
        """Faust's loop, without the tasks that it spends on offsets and on a queue that is full."""
        with suppress(ConsumerStoppedError):
            while not (self.should_stop or fetcher.should_stop):
                async for _, message in self.getmany(timeout=1.0):
                    await self.callback(message)

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's watch for stalls goes by acknowledgements, which we do not use."""

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        app = self.app
        if not app.is_idle.is_set():
            with suppress(TimeoutError):  # a rebalance may drop an event, to be fetched again
                async with asyncio.timeout(timeout):
                    await app.is_idle.wait()
        app.is_idle.clear()
        try:
            poll = await self._thread.run(self._thread.poll(app.make_request()))
        except ConsumerStoppedError:
            raise
        except Exception as error:
            app.on_failure(error)
            return {}
        if not (active_partitions and self.flow_active):
            app.is_idle.set()
            return {}
        carrier = next(iter(active_partitions))
        return {carrier: [ConsumerRecord(*carrier, 0, 0, 0, None, poll, None, 0, 0, ())]}


class _Transport(driver.Transport):
    Consumer = _Consumer


class _PassThrough(faust.Schema[None, Poll]):
    def loads_key(self, app: Any, message: Any, **_: Any) -> Any:
        return None

    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class BatchApp(faust.App):
    """Its agent gets a `Poll` for each event, and must set `is_idle` after each."""

    class BootStrategy(base.BootStrategy):
        enable_kafka_producer = False

    def __init__(
        self,
        group: str,
        consumer_settings: dict[str, Any],
        make_request: Callable[[], Request],
        on_failure: Callable[[BaseException], None],
    ) -> None:
        super().__init__(
            group,
            broker="kafka://127.0.0.1",  # chooses the driver; the address is in `consumer_settings`
            loop=asyncio.get_running_loop(),
            web_enabled=False,
            topic_disable_leader=True,
            topic_allow_declare=False,
            stream_wait_empty=False,
            stream_recovery_delay=0,
            broker_commit_interval=3600,
        )
        self.consumer_settings = consumer_settings
        self.make_request, self.on_failure = make_request, on_failure
        self.is_idle = asyncio.Event()
        self.is_idle.set()

    def polls_of(self, *topics: str) -> Any:
        return self.topic(*topics, schema=_PassThrough(), acks=False)

    async def commit_offsets(self, offsets: Mapping[Place, int]) -> None:
        thread = self.consumer._thread  # type: ignore[attr-defined]
        await thread.run(thread.commit_quietly(offsets))

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """A worker needs no disk."""
