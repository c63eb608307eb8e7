"""Sparse rows as three Arrow columns, which a database can move without knowing what they hold."""

from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from latelearn.formats.features import Column, Features
from latelearn.jit.arrays import I64, Array

_NUMBER, _DATE, _TEXT = range(3)
_KINDS = 3


class Packer:
    """`kinds` has each entry's feature and type, and `numbers` and `texts` have their values."""

    def __init__(self) -> None:
        self._names: defaultdict[str, int] = defaultdict(count().__next__)

    def packed(self, features: Features) -> dict[str, Any]:
        names, texts, is_date = zip(*features.columns or [Column("")], strict=True)
        texts = pa.array(texts, pa.string())
        kinds = _KINDS * np.fromiter(map(self._names.__getitem__, names), np.int32, len(names))
        kinds[np.array(is_date)] += _DATE
        kinds[texts.is_valid().to_numpy(zero_copy_only=False)] += _TEXT
        kinds = kinds[features.column]
        is_text = kinds % _KINDS == _TEXT
        text_start = np.append(0, np.cumsum(is_text))[features.start]
        return {
            "kinds": _blobs(kinds, features.start),
            "numbers": _blobs(features.value[~is_text], features.start - text_start),
            "texts": pa.ListArray.from_arrays(text_start, texts.take(features.column[is_text])),
        }

    def unpacked(self, batch: Any) -> Features:
        kinds, start = _arrays(batch["kinds"], np.int32)
        is_text, value = kinds % _KINDS == _TEXT, np.ones(len(kinds))
        value[~is_text] = _arrays(batch["numbers"], np.float64)[0]
        coded = batch["texts"].flatten().dictionary_encode()
        texts = np.array([None, *coded.dictionary.to_pylist()], object)
        pairs = kinds.astype(np.int64) * len(texts)
        pairs[is_text] += coded.indices.to_numpy() + 1
        distinct, column = np.unique(pairs, return_inverse=True)
        own_kinds, own_texts = np.divmod(distinct, len(texts))
        names = np.array(list(self._names), object)[own_kinds // _KINDS]
        is_date = (own_kinds % _KINDS == _DATE).tolist()
        columns = list(map(Column, names, texts[own_texts], is_date))
        return Features.from_entries(columns, start, column.astype(np.int32), value)


def _blobs(values: Array, start: I64) -> Any:
    buffers = [None, pa.py_buffer(start * values.itemsize), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.large_binary(), len(start) - 1, buffers)


def _arrays(blobs: Any, kind: type) -> tuple[Array, I64]:
    """All the values, and where each row's begin."""
    _, offsets, data = blobs.cast(pa.large_binary()).buffers()
    start = np.frombuffer(offsets, np.int64)[blobs.offset :][: len(blobs) + 1]
    values: Array = np.frombuffer(data[start[0] : start[-1]], kind)
    return values, (start - start[0]) // values.itemsize
