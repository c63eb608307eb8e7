"""A copy of a model that another worker owns, kept up to date from its checkpoints."""

import logging
from concurrent.futures import Future

from latelearn.errors import LatelearnError
from latelearn.kafka.checkpoints.log import CheckpointLog
from latelearn.kafka.transport import Fetched, Record, TopicInfo
from latelearn.kafka.worker.context import Context
from latelearn.kafka.worker.restore import learner_header, model_name
from latelearn.kafka.worker.versioning import warm_up_models
from latelearn.storage.checkpoint import Loaded
from latelearn.storage.container import DamagedError
from latelearn.training.learner import Learner

_log = logging.getLogger(__name__)
_SECONDS_BEFORE_REREADING = 10.0


class Standby:
    """It is only a head start. Whatever is wrong with it, a takeover restores in the usual way."""

    def __init__(self, number: int, context: Context, topic: TopicInfo) -> None:
        self.number, self.topic, self._context = number, topic, context
        self.is_current = False  # whether it has been read to its end once
        self._first, self._problem = 0, ""
        self._start_over()

    def _start_over(self) -> None:
        self.log = CheckpointLog(self.number, self.number % self.topic.partitions, self._first)
        self.loaded: Loaded | None = None
        self.learner: Learner | None = None
        self._unread: list[Record] = []  # they wait while another thread uses the log
        self._updating: Future[None] | None = None
        self._is_at_end = self._is_unusable = False
        self._reread_at = 0.0

    @property
    def partition(self) -> tuple[str, int]:
        return self._context.topics.checkpoints, self.log.partition

    def models(self, partitions: int) -> int | None:
        """How many the stream has, if it says so. In older streams each partition has one."""
        if self.log.model_count:
            return self.log.model_count.models
        return self.loaded and (self.loaded.header.models or partitions)

    def step(self, fetched: Fetched | None, now: float) -> None:
        if fetched:
            self._first, self._unread = fetched.first, self._unread + self.log.unread(fetched)
            self._is_at_end |= bool(fetched.told_at) and self.log.position >= (fetched.end or 0)
            if fetched.failure and not self._reread_at:
                self._reread_at = now + 1
        if self._updating and not self._updating.done():
            return
        if self._reread_at:
            self._unread.clear()
            if now >= self._reread_at:
                self._start_over()
            return
        self._add_unread()
        if self._is_at_end and self.log.archive.ends_with_a_generation:
            self._updating = self._context.transport.restores.submit(self.update)
        else:
            self.is_current |= self._is_at_end

    def hand_over(self) -> CheckpointLog | None:
        """What a takeover need not read again. It may block, and no `step` may follow."""
        if self._updating:
            self._updating.result()
        if self._reread_at or self._is_unusable or not self.log.has_checkpoint:
            return None
        self._add_unread()
        return self.log

    def update(self) -> None:
        """Bring `learner` up to the newest generation that has been read, or make it None."""
        try:
            if self.log.archive.has_news and (loaded := self.log.archive.load()):
                self.loaded = loaded
                self._apply(loaded)
        except Exception as error:  # a user's own model can raise anything
            self.learner, self._is_unusable = None, True
            if isinstance(error, DamagedError):
                self._reread_at = self._context.transport.now() + _SECONDS_BEFORE_REREADING
            problem = str(error) if isinstance(error, LatelearnError) else repr(error)
            if problem != self._problem:
                name = model_name(self.number, self._context.topics)
                _log.warning("cannot keep a copy of %s: %s", name, problem)
            self._problem = problem
        self.is_current = True

    def _apply(self, loaded: Loaded) -> None:
        if loaded.damage:
            raise DamagedError(loaded.damage)
        if loaded.is_increment and self._is_unusable:
            return
        given, state, changes = self._context.given, loaded.state, loaded.changes
        header = learner_header(loaded.header, given)
        given.check_trusted(header.predictor.spec)
        if loaded.is_increment and self.learner:
            oldest = loaded.header.oldest
            self.learner.follow(header, state, changes, oldest, allow_pickle=given.allow_pickle)
        else:
            self.learner = None  # so that there are never two
            self.learner = Learner.restored(header, state, changes, allow_pickle=given.allow_pickle)
        warm_up_models(self.learner)
        self._is_unusable = False

    def _add_unread(self) -> None:
        for record in self._unread:
            self.log.add(record)
        self._unread = []
