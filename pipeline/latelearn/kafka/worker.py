"""Keeps a task for each assigned partition. The Faust agent calls it, always from one thread."""

import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from latelearn.core.errors import BrokerError
from latelearn.kafka.checkpoint_topic import Cluster, LostError
from latelearn.kafka.clients import REQUEST_SECONDS, Sender, UndeliveredError, producer_config
from latelearn.kafka.inbox import Fetched
from latelearn.kafka.operation import Operation
from latelearn.kafka.task import PartitionTask
from latelearn.monitoring.metrics import Metrics
from latelearn.state.choices import Choices

_log = logging.getLogger(__name__)
_BUSY_TICK, _IDLE_TICK = 0.1, 1.0  # the longest that a poll may wait for records
_SECONDS_BETWEEN_METRICS = 0.1
_FLUSH_SECONDS = 5.0
_SILENT_BROKER_SECONDS = 20.0

Place = tuple[str, int]  # a topic and a partition
Poll = dict[Place, Fetched]


class Request(NamedTuple):
    """What the worker wants of the consumer's next poll."""

    positions: dict[Place, int]  # of every side that the worker has
    full: set[Place]  # not to be fetched for now
    timeout: float
    commit: dict[Place, int]  # only so that lag tools work: the checkpoint says where to read
    rejoin: bool


class Worker:
    def __init__(
        self, cluster: Cluster, choices: Choices, operation: Operation, metrics: Metrics
    ) -> None:
        self.tasks: dict[int, PartitionTask] = {}
        self.is_ready = False
        self._open: Callable[[int], PartitionTask] = lambda number: PartitionTask(
            number, cluster, choices, operation, metrics
        )
        self._metrics = metrics
        config = producer_config(cluster.connection) | cluster.layout.batch_config
        # Predictions come in batches already, and must outlast any outage.
        self._sender = Sender(config | {"linger.ms": 1, "message.timeout.ms": 0})
        self._restorers = ThreadPoolExecutor(8, "restore")
        self._writers = ThreadPoolExecutor(4, "checkpoint")
        self._opening: dict[int, Future[PartitionTask]] = {}
        self._is_assigned = self._must_rejoin = self._is_cut_off = False
        self._committed: dict[Place, int] = {}
        self._measured_at = self._heard_at = 0.0

    def assign(self, numbers: set[int]) -> None:
        for number in self.tasks.keys() - numbers:
            self._drop(number)
        # A partition that comes back is still good if nobody has fenced us, which a commit proves.
        self._checkpoint(self.tasks.values(), wait=True)
        self._must_rejoin, self._is_assigned = False, True
        for number in numbers - self.tasks.keys():
            self._opening[number] = self._restorers.submit(self._open, number)
        self._committed.clear()
        self._heard_at = time.time()
        _log.info("assigned partitions: %s", ", ".join(map(str, sorted(numbers))) or "none")

    def revoke(self) -> bool:
        """Stop, and save all that has changed. Returns whether that worked."""
        self._is_assigned = self.is_ready = False
        while self._opening:
            self._opening.popitem()[1].cancel()
        held = len(self.tasks)
        changed = [task for task in self.tasks.values() if task.is_changed]
        self._checkpoint(changed, wait=True)
        self._each(self.tasks.values(), lambda task: task.finish_checkpoint(wait=True))
        return len(self.tasks) == held

    def close(self) -> None:
        is_saved = self.revoke()
        self._restorers.shutdown(wait=False)
        self._sender.producer.purge(blocking=False)
        if not is_saved:
            raise BrokerError("the last checkpoint failed: the next worker redoes what it lacks")

    def request(self) -> Request:
        tasks = list(self.tasks.values()) if self._is_assigned else []
        sides = {(t, x.number): side for x in tasks for t, side in x.partition.sides.items()}
        is_busy = self._opening or not self._is_assigned or any(x.is_busy for x in tasks)
        rejoin, self._must_rejoin = self._must_rejoin and self._is_assigned, False
        return Request(
            positions={place: side.position for place, side in sides.items()},
            full={place for place, side in sides.items() if not side.has_room},
            timeout=_BUSY_TICK if is_busy else _IDLE_TICK,
            commit=self.uncommitted(),
            rejoin=rejoin,
        )

    def uncommitted(self) -> dict[Place, int]:
        saved = {(t, n): at for n, x in self.tasks.items() for t, at in x.saved_offsets.items()}
        news, self._committed = dict(saved.items() - self._committed.items()), saved
        return news

    def step(self, poll: Poll) -> None:
        if not self._is_assigned:
            return
        now = time.time()
        for number, task in self.tasks.items():
            for topic, side in task.partition.sides.items():
                if fetched := poll.get((topic, number)):
                    side.add(fetched, now)
                    self._heard_at = max(self._heard_at, fetched.told_at)
            task.advance(self._sender, now)
        self._each(self.tasks.values(), lambda task: task.finish_checkpoint(wait=False))
        self._checkpoint([x for x in self.tasks.values() if x.is_due(now)], wait=False)
        self._take_opened()
        if abs(now - self._measured_at) >= _SECONDS_BETWEEN_METRICS:
            self._measured_at = now
            for task in self.tasks.values():
                task.update_metrics(now)
        self._judge_readiness(now)

    def _take_opened(self) -> None:
        for number in [number for number, future in self._opening.items() if future.done()]:
            try:
                self.tasks[number] = self._opening.pop(number).result()
            except LostError as error:
                _log.warning("could not restore partition %d (%s): trying again", number, error)
                self._must_rejoin = True
            self._measured_at, self._heard_at = 0.0, time.time()

    def _judge_readiness(self, now: float) -> None:
        is_cut_off = bool(self.tasks) and now - self._heard_at > _SILENT_BROKER_SECONDS
        if is_cut_off and not self._is_cut_off:
            _log.warning("the broker does not answer: waiting for it")
        self._is_cut_off, was_ready = is_cut_off, self.is_ready
        self.is_ready = not (self._opening or self._must_rejoin or is_cut_off)
        if self.is_ready and not was_ready:
            _log.info("ready")

    def _checkpoint(self, tasks: Iterable[PartitionTask], *, wait: bool) -> None:
        if not (tasks := list(tasks)):
            return
        try:
            self._sender.flush(REQUEST_SECONDS / 2 if wait else _FLUSH_SECONDS)
        except UndeliveredError as error:
            if wait:
                self._lose(tasks, error)
            return  # a checkpoint may not pass predictions that could still be lost
        self._each(tasks, lambda task: task.start_checkpoint(self._writers))
        if wait:
            self._each(tasks, lambda task: task.finish_checkpoint(wait=True))

    def _each(
        self, tasks: Iterable[PartitionTask], action: Callable[[PartitionTask], None]
    ) -> None:
        for task in [x for x in tasks if x.number in self.tasks]:
            try:
                action(task)
            except LostError as error:
                self._lose([task], error)

    def _lose(self, tasks: Iterable[PartitionTask], error: BrokerError) -> None:
        """Only the group can say whose the partition is now, so ask it rather than fence back."""
        for task in tasks:
            _log.warning("lost %s (%s): dropping what no checkpoint holds", task.name, error)
            self._drop(task.number)
        self._must_rejoin = True

    def _drop(self, number: int) -> None:
        del self.tasks[number]
        self._metrics.remove(number)
