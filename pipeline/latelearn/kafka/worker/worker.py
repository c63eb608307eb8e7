"""Keeps a task for each model that this worker owns, and standbys for those that it may get next.

The Faust agent calls it, always from one thread. Whatever goes wrong with a model, the cure is the
same: drop its task, fence whoever may be writing, and restore it from what is stored.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass

from latelearn.errors import BrokerError
from latelearn.kafka.inputs.offsets import STALE_RETRIES, StaleLeaderError
from latelearn.kafka.transport import (
    SILENT_SECONDS,
    Metadata,
    Partition,
    Poll,
    RefusedError,
    Request,
    TopicInfo,
    UnavailableError,
)
from latelearn.kafka.worker.checkpointer import InMemoryState
from latelearn.kafka.worker.context import Context
from latelearn.kafka.worker.standby import Standby
from latelearn.kafka.worker.takeover import ModelCountError, take_over
from latelearn.kafka.worker.task import Task

_log = logging.getLogger(__name__)
_BUSY_TICK, _IDLE_TICK = 0.05, 0.25  # the longest that a poll may wait for records
_SECONDS_BETWEEN_METRICS = 0.1
_FLUSH_SECONDS, _LAST_FLUSH_SECONDS = 0.5, 15.0
_MOST_QUEUED = 50_000  # predictions that the brokers have not yet taken
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 2.0
_PAUSE_AFTER_LOSS = 1.5  # longer than a heartbeat
_STUCK_SECONDS = 120.0


@dataclass
class _PendingTask:
    """A model that this worker owns, and has yet to restore."""

    since: float
    retry_at: float = 0.0
    pause: float = _FIRST_PAUSE
    restoring: Future[Task] | None = None
    in_memory: InMemoryState | None = None
    standby: Standby | None = None
    problem: str | None = None
    stale_replies: int = 0


class Worker:
    def __init__(self, context: Context, metadata: Metadata) -> None:
        self.tasks: dict[int, Task] = {}
        self.standbys: dict[int, Standby] = {}
        self.problem: str | None = "it has not joined the group yet"  # why it is not ready
        self.is_stuck = False  # a restart may help
        self._context, self._transport, self._metadata = context, context.transport, metadata
        self._sender = self._transport.writer(metadata)
        self._pending: dict[int, _PendingTask] = {}
        self._models: int | None = None  # how many the stream has; model 0 knows
        self._assigned: set[int] = set()  # partitions of the features topic
        self._is_assigned = False
        self._topics = {t: TopicInfo(metadata.ids[t], n) for t, n in metadata.partitions.items()}
        self._committed: dict[Partition, int] = {}
        self._missing: set[str] = set()  # inputs; the group then gives out none of their partitions
        self._measured_at = 0.0
        self._delivered_at = self._settled_at = self._transport.now()

    def assign(self, numbers: set[int]) -> None:
        self._assigned, self._is_assigned, self._settled_at = numbers, True, self._transport.now()
        self._place_models()
        for task in self.tasks.values():
            task.checkpointer.suspend()
        self._committed.clear()

    def revoke(self) -> bool:
        """Stop, and save all that has changed. Returns whether that worked."""
        self._is_assigned, self.problem = False, "the group is rebalancing"
        self._settled_at, held = self._transport.now(), len(self.tasks)
        self._commit_offsets()
        for pending in self._pending.values():
            if pending.restoring:  # whoever restores next must be the last to fence
                pending.restoring.cancel()
        changed = [task for task in self.tasks.values() if task.checkpointer.is_changed]
        if changed and not self._checkpoint(changed, _LAST_FLUSH_SECONDS):
            for task in changed:
                self._lose(task, UnavailableError("its predictions have not been delivered"))
        self._each(self.tasks.values(), lambda task: task.checkpointer.finish(wait=True))
        self._commit_offsets()
        return len(self.tasks) == held

    def close(self) -> None:
        is_saved = self.revoke()
        self._sender.discard()
        if not is_saved:
            raise BrokerError("the last checkpoint failed: the next worker redoes what it lacks")

    def request(self) -> Request:
        now, tasks = self._transport.now(), list(self.tasks.values()) if self._is_assigned else []
        requests = [task.request(now) for task in tasks]
        for standby in self.standbys.values():
            asked = set() if standby.is_current else {standby.partition}
            requests.append(Request({standby.partition: standby.log.position}, {}, asked, 0))
        positions: dict[Partition, int] = {}
        for request in requests:  # several may share a partition of the checkpoints topic
            positions |= {p: min(at, positions.get(p, at)) for p, at in request.positions.items()}
        is_busy = self._pending or not tasks or any(task.is_busy for task in tasks)
        return Request(
            positions=positions,
            wanted={where: most for request in requests for where, most in request.wanted.items()},
            to_confirm={where for request in requests for where in request.to_confirm},
            timeout=_BUSY_TICK if is_busy else _IDLE_TICK,
        )

    def step(self, poll: Poll) -> None:
        now = self._transport.now()
        if poll.topics is not None:
            self._check_topics(poll.topics)
        self._follow(poll, now)
        if self._is_assigned:
            self._advance(poll, now)
            self._restore_pending(now)
            self._commit_offsets()
        if abs(now - self._measured_at) >= _SECONDS_BETWEEN_METRICS:
            self._measured_at = now
            for task in self.tasks.values():
                task.update_metrics(now)
            self._context.metrics.unserved = len(self._pending)
            self._context.metrics.standbys = sum(bool(s.learner) for s in self.standbys.values())
            self._judge_health(poll.heard_at, now)

    def _place_models(self) -> None:
        owned = self._assigned & set(range(self._models or 1))
        for number in self.tasks.keys() - owned:
            self._drop(number)
        now = self._transport.now()
        self._pending = {
            number: self._pending.get(number)
            or _PendingTask(now, standby=self.standbys.get(number))
            for number in owned - self.tasks.keys()
        }
        # When a worker goes, those after it in the group each get the model before their own.
        followed = {min(owned) - 1} - {-1} if owned else set(range(self._models or 1))
        topic = self._topics[self._context.topics.checkpoints]
        self.standbys = {
            n: self.standbys.get(n) or Standby(n, self._context, topic) for n in followed
        }
        if owned:
            _log.info("assigned models: %s", ", ".join(map(str, sorted(owned))))
        elif self._models:
            _log.info("standing by")

    def _note_models(self, models: int | None) -> None:
        if models and models != self._models:
            is_news = models != (self._models or 1) or 0 not in self._assigned
            self._models = models
            if is_news:
                self._place_models()

    def _check_topics(self, found: Mapping[str, TopicInfo]) -> None:
        topics = self._context.topics
        self._missing = {topics.features, topics.labels} - found.keys()
        self._topics |= found
        self._each(self.tasks.values(), lambda task: task.check_topics(found))
        for number, standby in self.standbys.items():
            if standby.topic.id != (topic := self._topics[topics.checkpoints]).id:
                self.standbys[number] = Standby(number, self._context, topic)

    def _follow(self, poll: Poll, now: float) -> None:
        for standby in self.standbys.values():
            standby.step(poll.fetched.get(standby.partition), now)
        if self._is_assigned and (first := self.standbys.get(0)) and first.is_current:
            self._note_models(first.models(self._topics[self._context.topics.features].partitions))

    def _advance(self, poll: Poll, now: float) -> None:
        if not self._is_delivered(0) and self._sender.queued > _MOST_QUEUED:
            self._is_delivered(_BUSY_TICK)
        sender = self._sender if self._sender.queued <= _MOST_QUEUED else None
        self._each(self.tasks.values(), lambda task: task.step(poll.fetched, sender, now))
        if due := [task for task in self.tasks.values() if task.checkpointer.is_due(now)]:
            self._checkpoint(due, _FLUSH_SECONDS)

    def _checkpoint(self, tasks: list[Task], timeout: float) -> bool:
        """A checkpoint may not pass predictions that could still be lost."""
        if is_delivered := self._is_delivered(timeout):
            self._each(tasks, lambda task: task.checkpointer.start(self._transport.now()))
        return is_delivered

    def _is_delivered(self, timeout: float) -> bool:
        queued = self._sender.queued
        try:
            is_delivered = self._sender.is_delivered(timeout)
        except UnavailableError as error:
            for task in list(self.tasks.values()):
                self._lose(task, error)
            self._sender.discard()
            self._sender = self._transport.writer(self._metadata)
            return False
        if not 0 < queued <= self._sender.queued:
            self._delivered_at = self._transport.now()
        return is_delivered

    def _restore_pending(self, now: float) -> None:
        for number, pending in list(self._pending.items()):
            if number not in self._pending:  # the number of models has just changed
                continue
            if pending.restoring is None and now >= pending.retry_at:
                pending.restoring = self._transport.restores.submit(
                    *(
                        take_over,
                        number,
                        self._models,
                        self._context,
                        pending.in_memory,
                        pending.standby,
                    ),
                    may_be_stale=pending.stale_replies < STALE_RETRIES,
                )
            elif pending.restoring and pending.restoring.done():
                restoring, pending.restoring = pending.restoring, None
                if not restoring.cancelled():
                    self._take(number, restoring, now)

    def _take(self, number: int, restoring: Future[Task], now: float) -> None:
        pending = self._pending[number]
        try:
            task = self.tasks[number] = restoring.result()
        except (UnavailableError, RefusedError) as error:
            if isinstance(error, RefusedError) and not pending.in_memory:
                raise  # otherwise we may hold the only copy of the model
            if str(error) != pending.problem:
                _log.warning("cannot restore model %d yet: %s", number, error)
            pending.stale_replies = (
                pending.stale_replies + 1 if isinstance(error, StaleLeaderError) else 0
            )
            pending.problem, pending.retry_at = str(error), now + pending.pause
            pending.pause = min(2 * pending.pause, _LONGEST_PAUSE)
            if isinstance(error, ModelCountError):
                pending.in_memory = None
                self._note_models(error.models)
            else:
                self._context.metrics.restore_failures += 1
        else:
            del self._pending[number]
            self._metadata, self._measured_at, self._settled_at = task.metadata, 0.0, now
            self._note_models(task.trainer.start.models)

    def _commit_offsets(self) -> None:
        """For lag tools, and as a sign that these models have had a checkpoint."""
        headers = {n: task.checkpointer.saved for n, task in self.tasks.items()}
        saved: dict[Partition, int] = {}
        for number, header in headers.items():
            saved |= header.by_partition(header.offsets, number) if header else {}
        if saved != self._committed and saved:
            self._transport.commit(saved, self._context.topics.checkpoints)
        self._committed = saved

    def _judge_health(self, heard_at: float, now: float) -> None:
        is_cut_off = now - heard_at > SILENT_SECONDS
        waits = [pending.since for pending in self._pending.values() if not pending.in_memory]
        is_long = now - min(waits, default=now) > _STUCK_SECONDS
        has_failed = any(pending.problem for pending in self._pending.values())
        self.is_stuck = is_long and has_failed and not is_cut_off
        former, trouble = self.problem, self._trouble(is_cut_off, now)
        if trouble and trouble != former:
            _log.warning("%s: waiting", trouble)
        if trouble or self._is_assigned:
            self.problem = trouble or next(self._unserved(), None)
        if former and not self.problem:
            _log.info("ready")

    def _trouble(self, is_cut_off: bool, now: float) -> str | None:
        if is_cut_off:
            return "the broker does not answer"
        if self._missing:
            return f"the topic {min(self._missing)} has been deleted"
        if now - self._delivered_at > SILENT_SECONDS:
            return "the broker does not take predictions"
        if not self._is_assigned and now - self._settled_at > 3 * SILENT_SECONDS:
            return f"the group {self._context.topics.group} has not let this worker in"
        return next((task.waits_for for task in self.tasks.values() if task.waits_for), None)

    def _unserved(self) -> Iterator[str]:
        for number, pending in self._pending.items():
            yield f"model {number} is not served: {pending.problem or 'it is being restored'}"
        if not self.tasks and not all(standby.is_current for standby in self.standbys.values()):
            yield "it is catching up with the checkpoints, to stand by"

    def _each(self, tasks: Iterable[Task], action: Callable[[Task], None]) -> None:
        for task in [x for x in tasks if x.number in self.tasks]:
            try:
                action(task)
            except UnavailableError as error:
                self._lose(task, error)

    def _lose(self, task: Task, error: BrokerError) -> None:
        if task.number not in self.tasks:
            return
        _log.warning("lost %s (%s): going back to its checkpoint", task.name, error)
        self._drop(task.number)
        # If the model has moved, the group gets time to say so before we fence its new owner.
        now = self._transport.now()
        pending = _PendingTask(
            now, now + _PAUSE_AFTER_LOSS, in_memory=task.checkpointer.in_memory()
        )
        pending.problem = str(error)
        self._pending[task.number] = pending

    def _drop(self, number: int) -> None:
        del self.tasks[number]
        self._context.metrics.remove(number)
