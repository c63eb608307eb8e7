"""A trained model as a file: its predictor, and perhaps its waiting rows and its entities."""

import os
from pathlib import Path
from typing import NamedTuple

import msgspec

from latelearn.entities.store import EntityStore, StoreHeader
from latelearn.errors import SettingsError, StateError
from latelearn.formats.labels import Label
from latelearn.jit.arrays import State, prefixed, section, without
from latelearn.join.limits import Limits
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor, PredictorHeader
from latelearn.storage.container import pack, unpack
from latelearn.training.learner import Learner


class ModelHeader(msgspec.Struct, frozen=True):
    predictor: PredictorHeader
    limits: Limits | None = None  # how its rows waited
    labels: list[Label] = []  # that the waiting rows' values may stand for
    # The times up to which it has read rows, and labels. They are not learnt or scored again.
    read_until: tuple[float, float] | None = None
    entities: StoreHeader | None = None


class ModelFile(NamedTuple):
    header: ModelHeader
    arrays: State  # the predictor's
    waiting: State  # from `Learner.export_waiting`, or empty
    entities: State = {}  # noqa: RUF012 (from `EntityStore.export`, and never changed)

    def predictor(self, *, allow_pickle: bool = False) -> Predictor:
        """With the file's entity store, if it has one. Call `check_trusted` first."""
        header = self.header
        predictor = Predictor.restored(header.predictor, self.arrays, allow_pickle=allow_pickle)
        if header.entities:
            most = (header.limits or Limits()).max_entities
            store = EntityStore.restored(header.entities, self.entities, {}, most)
            predictor.features.entities.store = store
        return predictor

    def with_store(self, store: EntityStore | None) -> "ModelFile":
        header = msgspec.structs.replace(self.header, entities=store and store.header())
        return self._replace(header=header, entities=store.export() if store else {})

    def to_bytes(self) -> bytes:
        others = prefixed("waiting", self.waiting) | prefixed("entities", self.entities)
        return pack("model", self.header, self.arrays | others)


def model_of(predictor: Predictor, limits: Limits | None = None) -> ModelFile:
    """Without the rows that wait, or the entity store."""
    return ModelFile(ModelHeader(predictor.header(), limits), predictor.state(), {})


def parse_model(data: bytes) -> ModelFile:
    header, arrays, _ = unpack("model", ModelHeader, data)
    own = without("entities", without("waiting", arrays))
    return ModelFile(header, own, section("waiting", arrays), section("entities", arrays))


def save_model(
    learner: Learner, path: str | os.PathLike[str], *, has_ids: bool = True, has_times: bool = True
) -> None:
    """With its settings for waiting, the rows that wait, the entities, and how far it has read.

    `has_ids` and `has_times` say whether those were the data's own, and not made up.
    """
    own = learner.header()
    header = ModelHeader(
        own.predictor, own.limits, own.labels, own.read_until if has_times else None
    )
    waiting = learner.export_waiting(has_ids=has_ids, has_times=has_times)
    write_model(
        ModelFile(header, learner.predictor.state(), waiting).with_store(learner.entities),
        Path(path),
    )


def write_model(model: ModelFile, path: Path) -> None:
    """Whatever fails, a file that was there before is left whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            file.write(model.to_bytes())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise StateError(f"cannot write {path}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)


def read_model(path: Path) -> ModelFile:
    try:
        return parse_model(path.read_bytes())
    except OSError as error:
        raise StateError(f"cannot read {path}: {error.strerror}") from None
    except StateError as error:
        raise StateError(f"cannot load {path}: {error}") from None


def check_trusted(stored: ModelSpec, own_model: str | None) -> None:
    """Stored state is data: it may not make us import code that the user did not name."""
    if ":" in stored.name and stored.name != own_model:
        raise SettingsError(
            f"the stored model is built by the code at {stored.name!r}. "
            "If you trust that code, name it with --model or a worker's --trust "
            "(in Python, with own_model)"
        )
