"""Rewrites the waiting rows for another predictor."""

import hashlib

import msgspec
import numpy as np

from latelearn.delays.imputation import ANSWERS, IMPUTED, NOTES
from latelearn.errors import SettingsError
from latelearn.features.table import Encoded
from latelearn.formats.hashes import code_of
from latelearn.jit.arrays import I64
from latelearn.jit.pages import lengthened
from latelearn.join.queues.payload import Groups, Payload, Ragged
from latelearn.predicting.predictor import Predictor
from latelearn.predicting.targets import renumber
from latelearn.training import former_rows
from latelearn.training.former_rows import FORM
from latelearn.training.waiting_rows import ENTITY_NOTES, GUESSES, encoded_in, groups_of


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
    payload: Payload,
    rows: int,
    old: Predictor,
    new: Predictor,
    *,
    is_former: bool,
    keeps_former: bool,
) -> None:
    """`is_former` says that `new` is the predictor whose inputs and contexts the rows have kept."""
    room, outgoing_context = len(payload.columns["context"]), payload.columns["context"]
    forms = np.zeros((room, 1), np.uint8)
    to_old, to_new = former_rows.IndexMap(new, old), former_rows.IndexMap(old, new)

    def translated(piece: slice, groups: Groups) -> Groups:
        outgoing = groups["entries"]
        # The rows from before the latest change come first.
        kept = payload.columns[FORM][piece, 0] if is_former else np.zeros(0, np.uint8)
        kept = kept[: np.count_nonzero(kept)]
        incoming = _adopted(outgoing.between(slice(len(kept), piece.stop - piece.start)), old, new)
        if len(kept):
            incoming = former_rows.restored(groups, kept, to_new).followed_by(incoming)
        if not keeps_former:
            return {"entries": incoming}
        forms[piece, 0], former = former_rows.difference(outgoing, incoming, to_old)
        return {"entries": incoming, former_rows.ENTRIES: former}

    context = np.zeros((0, new.model.context_width_for(0, 0)), np.float32)
    if is_former:
        context = former_rows.contexts(payload, rows, context)
    payload.rewrite(rows, translated)
    payload.columns["context"] = lengthened(context, room)
    if keeps_former:
        former_rows.keep(payload, rows, forms, outgoing_context)


def renumber_answers(payload: Payload, rows: int, renumbered: I64, new: Predictor) -> None:
    if not new.has_classes:
        return
    columns = payload.columns
    probabilities = np.zeros((len(columns["probabilities"]), max(2, new.outputs)), np.float32)
    probabilities[:rows, renumbered] = columns["probabilities"][:rows, : len(renumbered)]
    columns["probabilities"] = probabilities
    columns[ANSWERS] = np.zeros((len(probabilities), 0), np.float32)
    for numbers in columns["answer"], columns[NOTES][:, IMPUTED : IMPUTED + 1]:
        renumber(numbers[:rows], renumbered)
    if GUESSES in columns:
        renumber(columns[GUESSES][:rows], renumbered)


def copy_rows(source: Payload, target: Payload, rows: int) -> None:
    """Into a new payload, the groups and columns that both have."""
    target.enlarge(len(source.columns["context"]))
    target.write(0, groups_of(encoded_in(source, rows)))
    for name in (target.columns.keys() & source.columns.keys()) - {ENTITY_NOTES, "context"}:
        target.widen(name, width := source.columns[name].shape[1])
        target.columns[name][:rows, :width] = source.columns[name][:rows]


def take_inputs(payload: Payload, other: Payload, rows: int) -> None:
    """In place of its own, what another model needs to learn the rows. Their answers stay."""
    former_rows.keep_whole(payload, rows)
    payload.groups |= other.groups
    payload.columns |= {name: other.columns[name] for name in ("context", NOTES, ANSWERS)}


def _adopted(rows: Ragged, old: Predictor, new: Predictor) -> Ragged:
    indices, values = rows.arrays.values()
    encoded = Encoded(rows.start, indices, values, rows.start * 0, np.zeros(0, np.uint64))
    return groups_of(new.features.adopt(encoded, old.features))["entries"]
