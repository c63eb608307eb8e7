"""What a predictor keeps with each waiting row, as the join's payload and as a model's table."""

from collections.abc import Mapping

import numpy as np

from latelearn.delays.imputation import ANSWERS, NOTE_FIELDS, NOTES
from latelearn.features.table import Encoded, Table
from latelearn.formats.features import Features
from latelearn.jit.arrays import F64, I32, I64, State
from latelearn.join.queues.payload import Payload, Ragged
from latelearn.predicting.predictor import Predictor
from latelearn.predicting.weights import EXTRA_WEIGHT

BASELINES = 3  # what the scores keep with each row: two guesses, and when it was scored
ENTITY_NOTES = "entity_notes"  # what the entity store keeps with each row
# These have no width until a row needs them.
AMOUNT, BASELINE_VALUE, DECLINED, IMPUTE_AT = "amount", "baseline_value", "declined", "impute_at"
_DATE_VALUES, _CATEGORY_VALUES, _MOST_WORDS, _CHARACTERS_A_WORD = 6, 2, 256, 6
_LONGEST_ID = 40  # characters. A longer text is taken to have words.
# The groups in which rows keep what the model before the latest change had stored with them.
FORMER: dict[str, dict[str, type]] = {
    "former_entries": {"former_indices": np.int32, "former_values": np.float64},
    "former_contexts": {"former_context": np.float32},
}


def new_payload(predictor: Predictor, *, with_former: bool = False) -> Payload:
    """For the model that answers. It also has what the stream keeps, whatever the model."""
    payload = model_payload(predictor)
    payload.columns["baselines"] = np.zeros((0, BASELINES))
    payload.columns |= {
        name: np.zeros((0, 0)) for name in (EXTRA_WEIGHT, BASELINE_VALUE, IMPUTE_AT)
    }
    payload.columns[DECLINED] = np.zeros((0, 0), np.uint8)
    payload.groups |= _no_former(0) if with_former else {}
    return payload


def model_payload(predictor: Predictor) -> Payload:
    start, none = np.zeros(1, np.int64), np.zeros(0)
    empty = Encoded(start, none.astype(np.int32), none, start.copy(), none.astype(np.uint64))
    table = predictor.table_of(empty)
    columns: State = {
        "context": table.context,
        "probabilities": table.probabilities,
        "answer": table.answer,
        ENTITY_NOTES: np.zeros((0, 0), np.uint64),
        AMOUNT: np.zeros((0, 0)),
        NOTES: np.zeros((0, NOTE_FIELDS)),
        ANSWERS: np.zeros((0, 0), np.float32),
    }
    return Payload(groups_of(empty), columns)


def sizes_of(features: Features) -> F64:
    """About how many values each row is stored as. It is the same for every model."""
    if all(column[1:] == (None, False) for column in features.columns):
        return np.diff(features.start).astype(np.float64)
    lengths = np.array([-1 if c.category is None else len(c.category) for c in features.columns])
    words = np.minimum(lengths // _CHARACTERS_A_WORD, _MOST_WORDS) * (lengths > _LONGEST_ID)
    sizes = _CATEGORY_VALUES + words
    for i in np.flatnonzero(lengths < 0).tolist():
        sizes[i] = _DATE_VALUES if features.columns[i].is_date else 1
    totals = np.concatenate(([0.0], np.cumsum(sizes[features.column])))
    return np.diff(totals[features.start])


def groups_of(rows: Encoded) -> Mapping[str, Ragged]:
    return {
        "entries": Ragged(rows.start, {"indices": rows.indices, "values": rows.value}),
        "tokens": Ragged(rows.token_start, {"token": rows.token}),
    }


def write(payload: Payload, first: int, rows: Encoded) -> None:
    """Put rows that have no answer yet at the end of the payload."""
    count = len(rows.start) - 1
    payload.write(first, groups_of(rows))
    if FORMER.keys() <= payload.groups.keys():
        payload.write(first, _no_former(count))
    for name, column in payload.columns.items():
        if column.shape[1] and name != ENTITY_NOTES:  # which the store has written already
            column[first : first + count] = np.nan if name == "answer" else 0


def encoded_in(payload: Payload, rows: int | None = None) -> Encoded:
    """The first rows, or all that there is room for."""
    (start, entries), (token_start, tokens) = payload.groups["entries"], payload.groups["tokens"]
    if rows is None:
        return Encoded(start, entries["indices"], entries["values"], token_start, tokens["token"])
    indices, values = (entries[name][: start[rows]] for name in ("indices", "values"))
    token = tokens["token"][: token_start[rows]]
    return Encoded(start[: rows + 1], indices, values, token_start[: rows + 1], token)


def table_in(payload: Payload, classes: int) -> Table:
    """The payload as a table with room for `classes`."""
    if classes > payload.columns["probabilities"].shape[1]:
        payload.widen("probabilities", classes + classes // 8)
    columns = {name: payload.columns[name] for name in ("context", "probabilities", "answer")}
    return Table(**encoded_in(payload)._asdict(), **columns)


def amounts_in(payload: Payload) -> F64:
    """By row, or empty."""
    return payload.columns[AMOUNT].reshape(-1)


def drop_features(payload: Payload, rows: int, indices: I32) -> I64:
    """Take these indices' values out of the rows. Returns the rows that had any."""
    old = encoded_in(payload, rows)
    stays = ~np.isin(old.indices, indices)
    start = np.concatenate(([0], np.cumsum(stays)))[old.start]
    changed = np.flatnonzero(np.diff(start) != np.diff(old.start))
    new = old._replace(start=start, indices=old.indices[stays], value=old.value[stays])
    payload.write(0, {"entries": groups_of(new)["entries"]})
    return changed


def _no_former(rows: int) -> Mapping[str, Ragged]:
    return {
        name: Ragged(np.zeros(rows + 1, np.int64), {k: np.zeros(0, t) for k, t in kinds.items()})
        for name, kinds in FORMER.items()
    }
