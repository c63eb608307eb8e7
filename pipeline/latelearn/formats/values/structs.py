"""JSON objects whose keys are known beforehand. As structs they cost half of what dicts do."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec

from latelearn.jit.arrays import F64

_MOST_KEYS = 128  # msgspec looks for a key that is out of order by trying each


def struct_of(kinds: Mapping[str, Any]) -> Any:
    """A struct that takes these keys and no other, or `dict` if none can. Each is optional."""
    return _struct(tuple(kinds), tuple(kinds.values()))


def objects_of(keys: tuple[str, ...], matrix: F64) -> Iterator[Any]:
    """For each row of `matrix`, something that msgspec writes as an object with these keys."""
    if (struct := _struct(keys, (Any,) * len(keys))) is not dict:
        return map(struct, *matrix.T.tolist())
    return map(dict, map(zip, repeat(keys), matrix.tolist()))


@lru_cache(256)
def _struct(keys: tuple[str, ...], kinds: tuple[Any, ...]) -> Any:
    text = "".join(keys)
    if not 0 < len(keys) <= _MOST_KEYS or not text.isprintable() or '"' in text or "\\" in text:
        return dict
    names = {f"field{i}": key for i, key in enumerate(keys)}
    return msgspec.defstruct(
        "Object",
        [(name, kind | None, None) for name, kind in zip(names, kinds, strict=True)],
        rename=names,
        namespace={"kinds": dict(zip(keys, kinds, strict=True))},
        forbid_unknown_fields=True,
        gc=False,
    )
