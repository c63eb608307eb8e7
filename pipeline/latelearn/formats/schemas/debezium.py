"""Debezium's record of a row that was deleted from a table of labels, in any format."""

from typing import Any

from latelearn.formats.shape import RecordShape
from latelearn.formats.values.paths import value_at
from latelearn.formats.values.tables import Table

_FLATTENED = "__deleted"  # what the transform ExtractNewRecordState leaves of a delete
_TRUE = (True, "true")


class Deletes:
    """A delete has no `after`. It has `op` "d", and the row as it was, or its key, in `before`."""

    def __init__(self, shape: RecordShape) -> None:
        paths = shape.label_field, shape.label_id_path, shape.label_time_path
        starts = [f".{path}".partition(".after.")[0] for path in paths if ".after." in f".{path}"]
        self._reads_after = bool(starts)
        starts += [".payload" for path in paths if path.startswith("payload.")]
        self._prefix = f"{starts[0][1:]}." if starts and starts[0] else ""  # of the event's fields

    def is_one(self, content: dict[str, Any]) -> bool:
        event = value_at(content, self._prefix[:-1]) if self._prefix else content
        if not isinstance(event, dict):
            return False
        if event.get(_FLATTENED) in _TRUE:
            return True
        if event.get("after") is not None:
            return False
        if "op" not in event:
            return self._reads_after and isinstance(event.get("before"), dict)
        is_event = self._reads_after or not event.keys().isdisjoint(("before", "after", "source"))
        return is_event and event["op"] == "d"

    def may_be_in(self, table: Table) -> bool:
        after = table.at(f"{self._prefix}after")
        if self._reads_after and (not isinstance(after, Table) or after.has_gaps):
            return True
        marks = table.cells(self._prefix + _FLATTENED) or ()
        return "d" in (table.cells(f"{self._prefix}op") or ()) or any(m in _TRUE for m in marks)

    def before(self, path: str) -> str:
        """Where a delete has what other records have at `path`."""
        after = f"{self._prefix}after."
        return path.replace(after, f"{self._prefix}before.", 1) if path.startswith(after) else path
