"""Rewrites the waiting rows for another predictor.

The rows keep what the outgoing model had stored with them. If that very model comes back, as when
a change is undone, it learns their labels as if it had never been away.
"""

import hashlib

import msgspec
import numpy as np

from latelearn.delays.imputation import ANSWERS, IMPUTED, NOTES
from latelearn.features.table import Encoded
from latelearn.formats.features import gather
from latelearn.formats.hashes import code_of
from latelearn.jit.arrays import I64, State
from latelearn.join.queues.payload import Payload, Ragged
from latelearn.predicting.predictor import Predictor
from latelearn.predicting.targets import renumber
from latelearn.training.waiting_rows import FORMER, encoded_in, groups_of


def digest_of(predictor: Predictor) -> str:
    """The same for a predictor and for a version that was kept of it at that moment."""
    digest = hashlib.sha256(msgspec.json.encode(predictor.schema.columns))
    for _, array in sorted(predictor.model.state().items()):
        digest.update(array.tobytes())
    return digest.hexdigest()


def add_classes(old: Predictor, new: Predictor) -> I64:
    """Give `new` the classes that only `old` has. Returns the new number of each old class."""
    classes, codes = new.schema.classes, set(map(code_of, new.schema.classes))
    classes += [label for label in old.schema.classes if code_of(label) not in codes]
    numbers = {code_of(label): number for number, label in enumerate(classes)}
    renumbered = [numbers[code_of(label)] for label in old.schema.classes]
    if old.outputs > len(renumbered):  # it awaits a second class
        new.calibration.make_room(2)
        renumbered.append(int(renumbered[0] == 0))
    return np.array(renumbered, np.int64)


def hand_over(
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
    _keep_as_former(payload, outgoing)
    payload.write(0, {"entries": groups_of(incoming)["entries"]})
    payload.columns["context"] = context


def renumber_answers(payload: Payload, rows: int, renumbered: I64, classes: int) -> None:
    columns = payload.columns
    probabilities = np.zeros((len(columns["probabilities"]), max(2, classes)), np.float32)
    probabilities[:rows, renumbered] = columns["probabilities"][:rows, : len(renumbered)]
    columns["probabilities"] = probabilities
    columns[ANSWERS] = np.zeros((len(probabilities), 0), np.float32)
    for numbers in columns["answer"], columns["baselines"][:, :2], columns[NOTES][:, IMPUTED]:
        renumber(numbers[:rows], renumbered)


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


def _keep_as_former(payload: Payload, rows: Encoded) -> None:
    context, count = payload.columns["context"], len(rows.start) - 1
    starts = np.zeros((2, len(context) + 1), np.int64)
    starts[0, : count + 1], starts[1, : count + 1] = rows.start, np.arange(count + 1)
    entries: State = {"former_indices": rows.indices.copy(), "former_values": rows.value.copy()}
    payload.groups["former_entries"] = Ragged(starts[0], entries)
    payload.groups["former_contexts"] = Ragged(
        starts[1] * context.shape[1], {"former_context": context[:count].reshape(-1)}
    )
