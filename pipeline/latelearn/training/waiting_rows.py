"""What a predictor keeps with each waiting row, as the join's payload and as a model's table."""

import numpy as np

from latelearn.delays.imputation import ANSWERS, NOTES
from latelearn.features.table import Encoded, Table
from latelearn.formats.features import Features
from latelearn.jit.arrays import F64, I32, I64, State
from latelearn.jit.pages import assign
from latelearn.join.queues.payload import Groups, Payload, Ragged
from latelearn.metrics.scores.kept import Kept, new_kept
from latelearn.predicting.predictor import Predictor
from latelearn.predicting.weights import EXTRA_WEIGHT
from latelearn.training import former_rows

GUESSES, SCORED_AS = "guesses", "scored_as"  # the columns of `Kept`
ENTITY_NOTES = "entity_notes"  # what the entity store keeps with each row
# These have no width until a row needs them.
AMOUNT, BASELINE_VALUE, DECLINED, IMPUTE_AT = "amount", "baseline_value", "declined", "impute_at"
_DATE_VALUES, _CATEGORY_VALUES, _MOST_WORDS, _CHARACTERS_A_WORD = 6, 2, 256, 6
_LONGEST_ID = 40  # characters. A longer text is taken to have words.


def new_payload(predictor: Predictor, *, with_former: bool = False) -> Payload:
    """For the model that answers. It also has what the stream keeps, whatever the model."""
    payload = model_payload(predictor)
    guesses, numbers = new_kept(0, has_classes=predictor.has_classes)
    payload.columns |= {GUESSES: guesses, SCORED_AS: numbers[:, None]}
    payload.columns |= {
        name: np.zeros((0, 0)) for name in (EXTRA_WEIGHT, BASELINE_VALUE, IMPUTE_AT)
    }
    payload.columns[DECLINED] = np.zeros((0, 0), np.uint8)
    if with_former:
        former_rows.make_room(payload)
    return payload


def model_payload(predictor: Predictor) -> Payload:
    start, none = np.zeros(1, np.int64), np.zeros(0)
    empty = Encoded(start, none.astype(np.int32), none, start.copy(), none.astype(np.uint64))
    table = predictor.table_of(empty)
    columns: State = {
        "context": np.zeros((0, predictor.model.context_width_for(0, 0)), np.float32),
        "probabilities": table.probabilities,
        "answer": table.answer,
        ENTITY_NOTES: np.zeros((0, 0), np.uint64),
        AMOUNT: np.zeros((0, 0)),
        NOTES: np.zeros((0, 1)),
        ANSWERS: np.zeros((0, 0), np.float32),
    }
    return Payload(groups_of(empty), columns, {NOTES: np.nan})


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


def groups_of(rows: Encoded) -> Groups:
    return {
        "entries": Ragged(rows.start, {"indices": rows.indices, "values": rows.value}),
        "tokens": Ragged(rows.token_start, {"token": rows.token}),
    }


def write(payload: Payload, first: int, rows: Encoded) -> None:
    """Put rows that have no answer yet at the end of the payload."""
    count = len(rows.start) - 1
    payload.write(first, groups_of(rows))
    former_rows.note_new(payload, first, count)
    for name, column in payload.columns.items():
        if name == SCORED_AS:  # it takes no pages while the rows wait
            assign(column, slice(first, first + count), np.zeros(1, column.dtype))
        elif column.shape[1] and name != ENTITY_NOTES:  # which the store has written already
            column[first : first + count] = np.nan if name == "answer" else 0


def encoded_in(payload: Payload, rows: int | None = None) -> Encoded:
    """The first rows, or all that there is room for."""
    (start, entries), (token_start, tokens) = payload.groups["entries"], payload.groups["tokens"]
    if rows is None:
        return Encoded(start, entries["indices"], entries["values"], token_start, tokens["token"])
    indices, values = (entries[name][: start[rows]] for name in ("indices", "values"))
    token = tokens["token"][: token_start[rows]]
    return Encoded(start[: rows + 1], indices, values, token_start[: rows + 1], token)


def table_in(payload: Payload, predictor: Predictor, rows: I64) -> Table:
    """The payload as a table, with room for what the predictor writes in these rows."""
    classes, token_start = len(predictor.classes), payload.groups["tokens"].start
    tokens = int((token_start[rows + 1] - token_start[rows]).max(initial=0))
    payload.widen("context", predictor.model.context_width_for(predictor.outputs, tokens))
    if classes > payload.columns["probabilities"].shape[1]:
        payload.widen("probabilities", classes + classes // 8)
    columns = {name: payload.columns[name] for name in ("context", "probabilities", "answer")}
    return Table(**encoded_in(payload)._asdict(), **columns)


def kept_in(payload: Payload) -> Kept:
    return Kept(payload.columns[GUESSES], payload.columns[SCORED_AS].reshape(-1))


def amounts_in(payload: Payload) -> F64:
    """By row, or empty."""
    return payload.columns[AMOUNT].reshape(-1)


def drop_features(payload: Payload, rows: int, indices: I32) -> I64:
    """Take these indices' values out of the rows. Returns the rows that had any."""
    changed = []

    def without_them(piece: slice, groups: Groups) -> Groups:
        start, entries = groups["entries"]
        stays = ~np.isin(entries["indices"], indices)
        new_start = np.concatenate(([0], np.cumsum(stays)))[start]
        changed.append(piece.start + np.flatnonzero(np.diff(new_start) != np.diff(start)))
        return {"entries": Ragged(new_start, {key: a[stays] for key, a in entries.items()})}

    payload.rewrite(rows, without_them)
    return np.concatenate(changed)
