"""The one stored format: a safetensors file that holds arrays, a JSON header and a checksum."""

import hashlib
from functools import cache
from typing import Any, Generic, Literal, TypeVar

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from latelearn.errors import StateError
from latelearn.jit.arrays import MISFITS, State
from latelearn.storage.migrations import STEPS

FORMAT_VERSION = 3
Kind = Literal["model", "checkpoint", "change"]
_HEADER, _CHECKSUM = "latelearn.header", "latelearn.sha256"
_Header = TypeVar("_Header")


class DamagedError(StateError):
    """The bytes are not those that were written."""


class _Envelope(msgspec.Struct, Generic[_Header]):
    kind: str
    version: int
    content: _Header


def pack(kind: Kind, header: object, arrays: State) -> bytes:
    text = msgspec.json.encode(_Envelope(kind, FORMAT_VERSION, header))
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    arrays[_HEADER] = np.frombuffer(text, np.uint8)
    return safetensors.numpy.save(arrays | {_CHECKSUM: np.frombuffer(_digest(arrays), np.uint8)})


def unpack(kind: Kind, header_type: type[_Header], data: bytes) -> tuple[_Header, State, int]:
    """The header, the arrays and the version that was stored. All but a change are migrated."""
    try:
        arrays = safetensors.numpy.load(data)
        checksum = arrays.pop(_CHECKSUM).tobytes()
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise DamagedError(f"it is cut short, or is not a latelearn {kind}") from None
    if checksum != _digest(arrays):
        raise DamagedError("its checksum is wrong")
    try:
        envelope = msgspec.json.decode(arrays.pop(_HEADER).tobytes(), type=_Envelope[msgspec.Raw])
        if envelope.version > FORMAT_VERSION:
            raise StateError(
                f"it has format version {envelope.version}, and this latelearn reads up to "
                f"{FORMAT_VERSION}: upgrade latelearn"
            )
        if envelope.kind != kind:
            raise DamagedError(f"it is not a latelearn {kind}")
        content: Any = envelope.content
        for version in range(envelope.version, FORMAT_VERSION) if kind != "change" else ():
            header, arrays = getattr(STEPS[version], kind)(msgspec.json.decode(content), arrays)
            content = msgspec.json.encode(header)
        return msgspec.json.decode(content, type=header_type), arrays, envelope.version
    except MISFITS as error:
        raise DamagedError(f"its header or arrays are unreadable: {error}") from None


@cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """numpy works it out anew each time, which costs more than hashing a small array."""
    return dtype.name


def _digest(arrays: State) -> bytes:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(msgspec.json.encode((name, _name_of(array.dtype), array.shape)))
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.digest()
