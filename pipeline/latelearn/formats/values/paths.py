"""Paths into nested objects: names joined by dots, where a name may itself hold dots."""

from typing import Any


def value_at(record: Any, path: str) -> Any:
    """The value at a path, or None."""
    holder, name = _holder(record, path)
    return holder.get(name)


def pop_at(record: Any, path: str) -> Any:
    """Likewise, and takes it out."""
    holder, name = _holder(record, path)
    return holder.pop(name, None)


def _holder(record: Any, path: str) -> tuple[dict[str, Any], str]:
    """The object that has the value, and its name there."""
    if not isinstance(record, dict):
        return {}, path
    if path in record:
        return record, path
    dot = -1
    while (dot := path.find(".", dot + 1)) >= 0:
        holder, name = _holder(record.get(path[:dot]), path[dot + 1 :])
        if name in holder:
            return holder, name
    return {}, path
