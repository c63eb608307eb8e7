"""A model's whole state as keyed records for a compacted topic.

Each generation writes up to three containers. Its *state* holds all that is small (the model, the
scores, all offsets), and takes turns between two sets of keys, so two generations survive
compaction. Its *change* holds the waiting entries that have come and gone since the generation
before. Its *entities* are the histories that have changed, apart so that a server can read them
alone. A state needs the changes and entities from its `oldest` to its own.

A large change, or its entities, is several containers in a row, with a piece in each. A record is a
part of a container, and begins with the index at which that container ends.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from latelearn.entities.store import EntityStore
from latelearn.formats.shape import RecordShape
from latelearn.jit.arrays import State, prefixed, section
from latelearn.join.queues.changes import Changes, Piece, section_of
from latelearn.storage.compression import as_piece, compress
from latelearn.storage.container import FORMAT_VERSION, DamagedError, pack, unpack
from latelearn.storage.migrations import STEPS
from latelearn.storage.model_file import ModelFile, ModelHeader
from latelearn.storage.versions import History
from latelearn.training.learner import Learner, LearnerHeader

_T = TypeVar("_T")
_KEY = re.compile(rb"(\d{1,9})/(state|change|entities)/(\d{1,18})/(\d{1,9})")
_END = struct.Struct(">I")
_CONTINUED = "continued"  # the name of an empty array in each container that another follows
_MOST_COPIED = 16 << 20  # bytes of a change that has all the rows anew; the rest is read in place
# Sizes are in entries. A removed serial is small, and even an empty change costs a record.
_REMOVED_SIZE, _EMPTY_SIZE, _MOST_WASTE = 0.1, 100, 0.5


class Header(msgspec.Struct, frozen=True, kw_only=True):
    generation: int
    oldest: int
    time: float
    models: int | None  # in the stream; None if each partition has one
    # By topic, features first, with an entry for each partition that the model reads.
    offsets: dict[str, list[int]]  # the next to apply
    watermarks: dict[str, list[float | None]]  # the latest time that was in order
    shape: RecordShape
    learner: LearnerHeader
    dead_letters: dict[str, int]
    fallbacks: int
    report: dict[str, Any]  # for `model inspect` alone
    topic_ids: dict[str, str] = {}
    history: History = History()

    def by_partition(self, values: dict[str, list[_T]], number: int) -> dict[tuple[str, int], _T]:
        """The offsets or watermarks of the model with this number."""
        return {
            (topic, number + i * (self.models or 1)): value
            for topic, own in values.items()
            for i, value in enumerate(own)
        }


class Change(NamedTuple):
    pieces: Iterator[State]
    is_copied: bool  # if not, the learner must stand still until the last piece has been taken


class Snapshot(NamedTuple):
    """For another thread to write."""

    header: Header
    state: State
    change: Change
    unneeded_before: int  # no surviving generation needs a change older than this


@dataclass
class Journal:
    """Which changes the latest generation needs, and how large they are."""

    generation: int = 0
    oldest: int = 1
    sizes: dict[int, float] = field(default_factory=dict)
    must_restart: bool = False  # the next change is to hold all that waits, and need no other

    def advance(self, learner: Learner) -> Change:
        """Begin the next generation, and return its change.

        Old changes fill with entries that have gone. The oldest is let go when it has none left
        alive, or when there is too much waste, and then the new change takes over its survivors.
        Only change makes waste, so over time the cost follows what changes and not what waits.
        """
        if self.must_restart:
            self.oldest, self.sizes, self.must_restart = self.generation + 1, {}, False
        is_whole = not self.sizes or learner.join.rows.is_rewritten
        new, *alive = learner.count_by_generation(self.oldest, len(self.sizes)).tolist()
        waste, live = sum(self.sizes.values()) - sum(alive), sum(alive)
        budget = 2 * new + 10 * _EMPTY_SIZE
        for survivors in alive:
            if survivors and (budget <= 0 or waste <= _MOST_WASTE * live + 10 * _EMPTY_SIZE):
                break
            waste -= self.sizes.pop(self.oldest) - survivors
            budget -= survivors
            self.oldest += 1
        self.generation += 1
        self.sizes[self.generation] = _EMPTY_SIZE
        pieces = self._measured(learner.save_changes(self.generation, self.oldest))
        copies, size = [], 0
        for piece in pieces:
            copies.append(piece)
            size += sum(array.nbytes for array in piece.values())
            if is_whole and size > _MOST_COPIED:
                return Change(chain(copies, pieces), is_copied=False)
        return Change(iter(copies), is_copied=True)

    def _measured(self, pieces: Iterator[State]) -> Iterator[State]:
        for piece in pieces:
            self.sizes[self.generation] += _size(piece)
            yield piece


class Loaded(NamedTuple):
    header: Header
    state: State
    changes: Changes
    journal: Journal
    stored_bytes: int
    damage: str | None  # why a newer generation could not be used
    is_increment: bool  # `changes` has only those since the generation that was loaded before

    def model(self, *, with_entities: bool = False) -> ModelFile:
        """Without the rows that wait."""
        learner = self.header.learner
        header = ModelHeader(learner.predictor, learner.limits, read_until=learner.read_until)
        model = ModelFile(header, section("predictor", self.state), {})
        return (
            model.with_store(self.entity_store()) if with_entities and learner.entities else model
        )

    def entity_store(self) -> EntityStore:
        """The learner must have one."""
        learner, state = self.header.learner, section("entities", self.state)
        assert learner.entities is not None
        changes = section_of("entities", self.changes)
        return EntityStore.restored(learner.entities, state, changes, learner.limits.max_entities)


class Archive:
    """One model's records in the checkpoints topic."""

    def __init__(self, number: int, *, with_changes: bool = True) -> None:
        self._number = number
        self._with_changes = with_changes
        self._parts: defaultdict[tuple[str, int], dict[int, bytes]] = defaultdict(dict)
        self._change_parts: dict[tuple[str, int], int] = {}  # how many keys each container has
        self._newest = 0
        self._loaded = Journal()  # of the generation that `load` last gave
        self._is_rewritten = False  # that generation has been written again, after a fall back
        self.has_news = False  # since then
        self.ends_with_a_generation = False  # the last record was the last part of a new state

    def add(self, key: bytes | None, value: bytes | None) -> None:
        """Take the topic's next record. Those of other models are passed over."""
        match = _KEY.fullmatch(key or b"")
        if not match or int(match[1]) != self._number:
            return
        kind, number, index = match[2].decode(), int(match[3]), int(match[4])
        if kind != "state":
            self._newest = max(self._newest, number)
            known = self._change_parts.get((kind, number), 0)
            self._change_parts[kind, number] = max(known, index + 1)
            self._is_rewritten |= value is not None and number <= self._loaded.generation
        is_last = kind == "state" and (value or b"").startswith(_END.pack(index + 1))
        self.has_news, self.ends_with_a_generation = True, is_last
        if value is None:
            self._parts[kind, number].pop(index, None)
        elif kind != "change" or self._with_changes:
            self._parts[kind, number][index] = value

    def load(self) -> Loaded | None:
        """The newest generation that is whole, or None if there never was one.

        It may be called again when a newer generation has been added.
        """
        self.has_news = self.ends_with_a_generation = False
        if self._is_rewritten:
            raise DamagedError("its owner has fallen back to an earlier generation")
        if not self._parts and not self._newest:
            return None
        states, problems, changes = [], [], Changes()
        for turn in (0, 1):
            try:
                data, _ = _joined(self._parts.pop(("state", turn), {}), 0)
                states.append((*unpack("checkpoint", Header, data), len(data)))
            except DamagedError as error:
                problems.append(str(error))
        for header, state, version, size in sorted(states, key=lambda s: -s[0].generation):
            first = max(header.oldest, self._loaded.generation + 1)
            needed = range(first, header.generation + 1) if self._with_changes else ()
            try:
                for generation in needed:
                    if generation not in changes:
                        changes[generation] = self._change(generation, header)
            except DamagedError as error:
                problems.insert(0, f"its change {generation}: {error}")
                continue
            changes = {generation: changes[generation] for generation in needed}
            sizes = {g: size for g, size in self._loaded.sizes.items() if g >= header.oldest}
            sizes |= {g: _EMPTY_SIZE + sum(map(_size, pieces)) for g, pieces in changes.items()}
            journal = Journal(header.generation, header.oldest, sizes, version < FORMAT_VERSION)
            is_newest = header.generation >= max(self._newest, *(s[0].generation for s in states))
            damage = None if is_newest else next(iter(problems), "its state is missing")
            self._forget_values()
            self._loaded = journal
            return Loaded(header, state, changes, journal, size, damage, first > header.oldest)
        raise DamagedError(f"no generation is whole: {problems[0]}")

    def records(self, snapshot: Snapshot, most_bytes: int) -> Iterator[tuple[bytes, bytes | None]]:
        """What to write, in one transaction. The state comes last."""
        generation = snapshot.header.generation
        for kind, stale in list(self._change_parts):
            if not snapshot.unneeded_before <= stale < generation:
                for index in range(self._change_parts.pop((kind, stale))):
                    yield self._key(kind, stale, index), None
        for kind, arrays in _containers(snapshot.change.pieces):
            first = self._change_parts.get((kind, generation), 0)
            values = _split(pack("change", generation, compress(arrays)), most_bytes, first)
            for index, value in enumerate(values, first):
                self._change_parts[kind, generation] = index + 1
                yield self._key(kind, generation, index), value
        state = _split(pack("checkpoint", snapshot.header, snapshot.state), most_bytes)
        for index, value in enumerate(state):
            yield self._key("state", generation % 2, index), value

    def _forget_values(self) -> None:
        """Keep only what `records` needs. A change that was deleted needs no second tombstone."""
        for container, parts in self._parts.items():
            if not parts:
                self._change_parts.pop(container, None)
        self._parts.clear()

    def take_entities(self, header: Header) -> Changes:
        """Without `with_changes`: the entities that have been added, of what this state needs."""
        found = sorted(
            n for kind, n in self._parts if kind == "entities" and n <= header.generation
        )
        changes = {}
        for generation in found:
            if generation in _entity_generations(header):
                changes[generation] = self._entities(generation)
            self._parts.pop(("entities", generation), None)
            self._change_parts.pop(("entities", generation), None)
        return changes

    def _unpacked(self, kind: str, generation: int) -> Iterator[tuple[Piece, int]]:
        """Each piece, and the version that it was stored in."""
        parts, first, is_continued = self._parts.pop((kind, generation), {}), 0, True
        while is_continued:
            data, first = _joined(parts, first)
            stored, arrays, version = unpack("change", int, data)
            if stored != generation:
                raise DamagedError("it belongs to another generation")
            is_continued = arrays.pop(_CONTINUED, None) is not None
            yield as_piece(arrays), version

    def _entities(self, generation: int) -> list[Piece]:
        return [prefixed("entities", piece) for piece, _ in self._unpacked("entities", generation)]

    def _change(self, generation: int, header: Header) -> list[Piece]:
        pieces, spec = [], msgspec.to_builtins(header.learner.predictor.spec)
        for piece, version in self._unpacked("change", generation):
            for step in range(version, FORMAT_VERSION):
                piece = STEPS[step].change(piece, header.learner.labels, spec)
            pieces.append(piece)
        has_entities = generation in _entity_generations(header)
        return pieces + (self._entities(generation) if has_entities else [])

    def _key(self, kind: str, number: int, index: int) -> bytes:
        return f"{self._number}/{kind}/{number}/{index}".encode()


def _entity_generations(header: Header) -> range:
    store = header.learner.entities
    if store is None or store.saved_from is None:
        return range(0)
    return range(max(header.oldest, store.saved_from), header.generation + 1)


def _containers(pieces: Iterable[State]) -> Iterator[tuple[str, State]]:
    """With their kinds. Pieces of different stores share one."""
    filling: dict[str, State] = {}
    for piece in pieces:
        entities = section("entities", piece)
        kind, arrays = ("entities", entities) if entities else ("change", piece)
        if arrays.keys() & filling.get(kind, {}).keys():
            yield kind, filling.pop(kind) | {_CONTINUED: np.zeros(0)}
        filling.setdefault(kind, {}).update(arrays)
    yield from filling.items()


def _split(data: bytes, most_bytes: int, first: int = 0) -> Iterator[bytes]:
    starts = range(0, len(data), most_bytes)
    for start in starts:
        yield _END.pack(first + len(starts)) + memoryview(data)[start : start + most_bytes]


def _joined(parts: dict[int, bytes], first: int) -> tuple[bytes, int]:
    """Takes out the container that begins at this index. Also returns where it ends."""
    try:
        (end,) = _END.unpack_from(parts[first])
        return b"".join([memoryview(parts.pop(i))[_END.size :] for i in range(first, end)]), end
    except (KeyError, struct.error):
        raise DamagedError("a part is missing or cut short") from None


def _size(change: Piece) -> float:
    entries = sum(len(array) for name, array in change.items() if name.endswith(".serial"))
    entries += sum(len(array) for name, array in change.items() if name.endswith("entities.key"))
    removed = sum(len(array) for name, array in change.items() if name.endswith(".removed"))
    return entries + _REMOVED_SIZE * removed
