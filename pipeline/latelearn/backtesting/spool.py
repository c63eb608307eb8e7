"""A list on disk, for what is too long to keep in memory."""

import copyreg
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from itertools import repeat
from typing import Any, Generic, TypeVar

from latelearn.formats.features import Column, Features

_Item = TypeVar("_Item")


class Spool(Generic[_Item]):
    """Its file has no name and goes with it, so nobody else can write what it unpickles."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="latelearn-")  # noqa: SIM115
        self._starts: list[int] = []
        weakref.finalize(self, self._file.close)

    def append(self, item: _Item) -> None:
        self._starts.append(self._file.seek(0, 2))
        pickler = pickle.Pickler(self._file, pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table = copyreg.dispatch_table | {Features: _reduced}
        pickler.dump(item)

    def __iter__(self) -> Iterator[_Item]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)


def _reduced(features: Features) -> Any:
    """Plain tuples go several times as fast as named ones."""
    return _rebuilt, (
        list(map(tuple, features.columns)),
        features.start,
        features.column,
        features.value,
    )


def _rebuilt(columns: list[Any], *arrays: Any) -> Features:
    return Features(list(map(tuple.__new__, repeat(Column), columns)), *arrays)
