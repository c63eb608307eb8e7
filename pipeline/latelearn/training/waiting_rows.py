"""What a predictor keeps with each waiting row, as the join's payload and as a model's table."""

from collections.abc import Mapping

import numpy as np

from latelearn.features.table import Encoded, Table
from latelearn.jit.arrays import I32, I64, State
from latelearn.join.payload import Payload, Ragged
from latelearn.predicting.predictor import Predictor

BASELINES = 3  # what the scores keep with each row: two guesses, and when it was scored


def new_payload(predictor: Predictor) -> Payload:
    start, none = np.zeros(1, np.int64), np.zeros(0)
    empty = Encoded(start, none.astype(np.int32), none, start.copy(), none.astype(np.uint64))
    table = predictor.table_of(empty)
    columns: State = {
        "memo": table.context,
        "probabilities": table.probabilities,
        "answer": table.answer,
    }
    return Payload(groups_of(empty), columns | {"baselines": np.zeros((0, BASELINES))})


def groups_of(rows: Encoded) -> Mapping[str, Ragged]:
    return {
        "entries": Ragged(rows.start, {"slot": rows.indices, "slot_value": rows.value}),
        "tokens": Ragged(rows.token_start, {"token": rows.token}),
    }


def encoded_in(payload: Payload, rows: int | None = None) -> Encoded:
    """The first rows, or all that there is room for."""
    (start, entries), (token_start, tokens) = payload.groups["entries"], payload.groups["tokens"]
    if rows is None:
        return Encoded(start, entries["slot"], entries["slot_value"], token_start, tokens["token"])
    index, value = (entries[name][: start[rows]] for name in ("slot", "slot_value"))
    token = tokens["token"][: token_start[rows]]
    return Encoded(start[: rows + 1], index, value, token_start[: rows + 1], token)


def table_in(payload: Payload, new_rows: slice, classes: int) -> Table:
    """The payload as a table with room for `classes`, in which `new_rows` have no answer yet."""
    if classes > payload.columns["probabilities"].shape[1]:
        payload.widen("probabilities", classes + classes // 8)
    context, probabilities, answer = (
        payload.columns[n] for n in ("memo", "probabilities", "answer")
    )
    context[new_rows], probabilities[new_rows], answer[new_rows] = 0, 0, np.nan
    rows = encoded_in(payload)._asdict()
    return Table(**rows, context=context, probabilities=probabilities, answer=answer)


def drop_features(payload: Payload, rows: int, indices: I32) -> I64:
    """Take these indices' values out of the rows. Returns the rows that had any."""
    old = encoded_in(payload, rows)
    stays = ~np.isin(old.indices, indices)
    start = np.concatenate(([0], np.cumsum(stays)))[old.start]
    changed = np.flatnonzero(np.diff(start) != np.diff(old.start))
    new = old._replace(start=start, indices=old.indices[stays], value=old.value[stays])
    payload.write(0, {"entries": groups_of(new)["entries"]})
    return changed


def hand_over(payload: Payload, rows: int, old: Predictor, new: Predictor, renumbered: I64) -> None:
    """Rewrite the rows for another predictor. Class c of the old one is its `renumbered[c]`."""
    encoded = new.features.adopt(encoded_in(payload, rows), old.features)
    payload.write(0, groups_of(encoded))
    columns, room = payload.columns, len(payload.columns["memo"])
    columns["memo"] = np.zeros((room, new.model.context_width), np.float32)
    if new.has_classes:
        probabilities = np.zeros((room, max(2, len(new.schema.classes))), np.float32)
        probabilities[:rows, renumbered] = columns["probabilities"][:rows, : len(renumbered)]
        columns["probabilities"] = probabilities
        for classes in (columns["answer"][:rows], columns["baselines"][:rows, :2]):
            is_class = classes >= 0
            classes[is_class] = renumbered[classes[is_class].astype(np.intp)]
