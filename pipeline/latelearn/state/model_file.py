"""A trained model as a file."""

import os
from pathlib import Path

from latelearn.core.arrays import State
from latelearn.core.errors import SettingsError, StateError
from latelearn.models.spec import ModelSpec
from latelearn.predictor import Predictor, PredictorHeader
from latelearn.state.container import pack, unpack


def save_model(predictor: Predictor, path: str | os.PathLike[str]) -> None:
    write_model(predictor.header(), predictor.model.state(), Path(path))


def load_model(
    path: str | os.PathLike[str], *, allow_pickle: bool = False, own_model: str | None = None
) -> Predictor:
    header, arrays = read_model(Path(path))
    check_trusted(header.spec, own_model)
    return Predictor.restored(header, arrays, allow_pickle=allow_pickle)


def write_model(header: PredictorHeader, arrays: State, path: Path) -> None:
    """Whatever fails, a file that was there before is left whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            file.write(pack("model", header, arrays))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise StateError(f"cannot write {path}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)


def read_model(path: Path) -> tuple[PredictorHeader, State]:
    try:
        return unpack("model", PredictorHeader, path.read_bytes())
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
