"""JSON objects whose keys are known beforehand. As structs they cost half of what dicts do."""

from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec

from latelearn.jit.arrays import F64

MOST_KEYS = 64  # msgspec looks for a key that is out of order by trying each


@lru_cache(256)
def struct_of(keys: tuple[str, ...]) -> Any:
    """A struct that has a number or None for each key and takes no other, or None if none can."""
    text = "".join(keys)
    if not 0 < len(keys) <= MOST_KEYS or not text.isprintable() or '"' in text or "\\" in text:
        return None
    names = {f"field{i}": key for i, key in enumerate(keys)}
    fields: Any = [(name, float | bool | None, None) for name in names]
    return msgspec.defstruct("Numbers", fields, rename=names, forbid_unknown_fields=True, gc=False)


def objects_of(keys: tuple[str, ...], matrix: F64) -> list[Any]:
    """For each row of `matrix`, something that msgspec writes as an object with these keys."""
    if struct := struct_of(keys):
        return list(map(struct, *matrix.T.tolist()))
    return list(map(dict, map(zip, repeat(keys), matrix.tolist())))
