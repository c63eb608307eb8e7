"""Rewrites the waiting rows for another predictor.

The rows keep what the outgoing model had stored with them. If that very model comes back, as when
a change is undone, it learns their labels as if it had never been away.
"""

import hashlib

import msgspec
import numpy as np

from latelearn.delays.imputation import ANSWERS, IMPUTED, NOTES
from latelearn.errors import SettingsError
from latelearn.features.table import Encoded
from latelearn.formats.features import gather
from latelearn.formats.hashes import code_of
from latelearn.jit.arrays import I64, State, copied
from latelearn.join.queues.payload import Payload, Ragged
from latelearn.predicting.predictor import Predictor
from latelearn.predicting.targets import renumber
from latelearn.training.waiting_rows import ENTITY_NOTES, FORMER, encoded_in, groups_of


def digest_of(predictor: Predictor) -> str:
    """The same for a predictor and for a version that was kept of it at that moment."""
    digest = hashlib.sha256(msgspec.json.encode(predictor.schema.columns))
    for _, array in sorted(predictor.model.state().items()):
        digest.update(array.tobytes())
    return digest.hexdigest()


def check_task(old: Predictor, new: Predictor) -> None:
    if new.has_classes != old.has_classes:
        tasks = new.model.spec.task, old.model.spec.task
        raise SettingsError("the model is for {}, and the stream for {}".format(*tasks))


def keep_declining(old: Predictor, new: Predictor) -> None:
    """What becomes of a flagged row is a fact about the stream, whichever model flags it."""
    declines, explore = old.model.spec.declines, old.model.spec.explore
    if (declines, explore) != (new.model.spec.declines, new.model.spec.explore):
        new.decide_by(msgspec.structs.replace(new.model.spec, declines=declines, explore=explore))


def share_classes(old: Predictor, new: Predictor) -> I64:
    """Give `new` the classes that only `old` has. Returns the new number of each old class."""
    classes, codes = new.schema.classes, set(map(code_of, new.schema.classes))
    classes += [label for label in old.schema.classes if code_of(label) not in codes]
    numbers = {code_of(label): number for number, label in enumerate(classes)}
    return np.array([numbers[code_of(label)] for label in old.schema.classes], np.int64)


def add_classes(old: Predictor, new: Predictor) -> I64:
    """Likewise, with the second class that `old` may only be awaiting."""
    renumbered = share_classes(old, new)
    if old.outputs == len(renumbered):
        return renumbered
    new.calibration.make_room(2)
    return np.append(renumbered, int(renumbered[0] == 0))


def translate(
    payload: Payload, rows: int, old: Predictor, new: Predictor, *, is_former: bool = False
) -> None:
    """`is_former` says that `new` is the predictor whose inputs and contexts the rows have kept."""
    room, outgoing = len(payload.columns["context"]), encoded_in(payload, rows)
    context = np.zeros((room, new.model.context_width), np.float32)
    if is_former:
        incoming = _former_or_adopted(payload, outgoing, old, new)
        start, arrays = payload.groups["former_contexts"]
        noted = np.flatnonzero(np.diff(start[: rows + 1]))
        context[noted] = arrays["former_context"][: start[rows]].reshape(context[noted].shape)
    else:
        incoming = new.features.adopt(outgoing, old.features)
    payload.write(0, {"entries": groups_of(incoming)["entries"]})
    payload.columns["context"] = context


def renumber_answers(payload: Payload, rows: int, renumbered: I64, new: Predictor) -> None:
    if not new.has_classes:
        return
    columns = payload.columns
    probabilities = np.zeros((len(columns["probabilities"]), max(2, new.outputs)), np.float32)
    probabilities[:rows, renumbered] = columns["probabilities"][:rows, : len(renumbered)]
    columns["probabilities"] = probabilities
    columns[ANSWERS] = np.zeros((len(probabilities), 0), np.float32)
    for numbers in columns["answer"], columns[NOTES][:, IMPUTED]:
        renumber(numbers[:rows], renumbered)
    if "baselines" in columns:
        renumber(columns["baselines"][:rows, :2], renumbered)


def copy_rows(source: Payload, target: Payload, rows: int) -> None:
    """Into a new payload, the groups and columns that both have."""
    target.enlarge(len(source.columns["context"]))
    target.write(0, groups_of(encoded_in(source, rows)))
    for name in (target.columns.keys() & source.columns.keys()) - {ENTITY_NOTES, "context"}:
        target.widen(name, width := source.columns[name].shape[1])
        target.columns[name][:rows, :width] = source.columns[name][:rows]


def take_inputs(payload: Payload, other: Payload) -> None:
    """In place of its own, what another model needs to learn the rows. Their answers stay."""
    payload.groups |= other.groups
    payload.columns |= {name: other.columns[name] for name in ("context", NOTES, ANSWERS)}


def as_former(payload: Payload, rows: int) -> dict[str, Ragged]:
    """A copy of the rows' inputs and contexts, as the groups that keep them through a change."""
    encoded, context = encoded_in(payload, rows), payload.columns["context"]
    starts = np.zeros((2, len(context) + 1), np.int64)
    starts[0, : rows + 1], starts[1, : rows + 1] = encoded.start, np.arange(rows + 1)
    entries: State = {"former_indices": encoded.indices, "former_values": encoded.value}
    return {
        "former_entries": Ragged(starts[0], copied(entries)),
        "former_contexts": Ragged(
            starts[1] * context.shape[1], {"former_context": context[:rows].reshape(-1)}
        ),
    }


def forget_former(payload: Payload) -> None:
    payload.groups = {name: group for name, group in payload.groups.items() if name not in FORMER}


def _former_or_adopted(payload: Payload, rows: Encoded, old: Predictor, new: Predictor) -> Encoded:
    """Only the rows that have come since the change need translating. They are the last ones."""
    start, arrays = payload.groups["former_entries"]
    first = int(start[: len(rows.start)].argmax())
    since_start, entries = gather(rows.start, np.arange(first, len(rows.start) - 1))
    since = rows._replace(
        start=since_start, indices=rows.indices[entries], value=rows.value[entries]
    )
    adopted, kept = new.features.adopt(since, old.features), start[first]
    return rows._replace(
        start=np.concatenate((start[:first], kept + adopted.start)),
        indices=np.concatenate((arrays["former_indices"][:kept], adopted.indices)),
        value=np.concatenate((arrays["former_values"][:kept], adopted.value)),
    )
