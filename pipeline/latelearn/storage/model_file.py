"""A trained model as a file: its predictor, and perhaps the rows that still wait for labels."""

import os
from pathlib import Path
from typing import NamedTuple

import msgspec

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


class ModelFile(NamedTuple):
    header: ModelHeader
    arrays: State  # the predictor's
    waiting: State  # from `Learner.export_waiting`, or empty

    def predictor(self, *, allow_pickle: bool = False) -> Predictor:
        """Call `check_trusted` first."""
        return Predictor.restored(self.header.predictor, self.arrays, allow_pickle=allow_pickle)

    def to_bytes(self) -> bytes:
        return pack("model", self.header, self.arrays | prefixed("waiting", self.waiting))


def model_of(predictor: Predictor, limits: Limits | None = None) -> ModelFile:
    return ModelFile(ModelHeader(predictor.header(), limits), predictor.state(), {})


def parse_model(data: bytes) -> ModelFile:
    header, arrays, _ = unpack("model", ModelHeader, data)
    return ModelFile(header, without("waiting", arrays), section("waiting", arrays))


def save_model(
    learner: Learner, path: str | os.PathLike[str], *, has_ids: bool = True, has_times: bool = True
) -> None:
    """With its settings for waiting, the rows that wait, and how far it has read.

    `has_ids` and `has_times` say whether those were the data's own, and not made up.
    """
    own = learner.header()
    header = ModelHeader(
        own.predictor, own.limits, own.labels, own.read_until if has_times else None
    )
    waiting = learner.export_waiting(has_ids=has_ids, has_times=has_times)
    write_model(ModelFile(header, learner.predictor.state(), waiting), Path(path))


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
            "If you trust that code, name it with --model (in Python, with own_model)"
        )
