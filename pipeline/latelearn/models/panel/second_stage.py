"""The upkeep of the sparse regression, the fitted members and the stack that combines all."""

from collections.abc import Collection

import numpy as np

from latelearn.features import scaling
from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F64, I32, I64, State, fill, prefixed, section
from latelearn.jit.compiled import kernel
from latelearn.jit.shortcut import Shortcut
from latelearn.join.steps import PREDICT, Steps
from latelearn.models.contract import Member
from latelearn.models.panel import boosted, discriminant, examples, hashing, history, sparse, stack
from latelearn.models.panel.refits import Refits
from latelearn.models.panel.room import schema_then
from latelearn.models.panel.second_steps import (
    CLASSES,
    CONTEXT_WIDTH,
    ROWS,
    STACK_CONTEXT,
    Fitted,
    Hashed,
    Learnt,
    Scratch,
    Settings,
    take_steps,
)
from latelearn.models.panel.units import Units
from latelearn.models.spec import ModelSpec

MEMBERS = {"sparse": stack.SPARSE, "boosted": stack.BOOSTED, "discriminant": stack.DISCRIMINANT}


class SecondStage:
    """It reads the first stage's probabilities from the table, and writes its own over them."""

    context_width = CONTEXT_WIDTH

    def __init__(self, spec: ModelSpec, members: Collection[str], first_context: int) -> None:
        """`first_context` is the width of the first stage's context, or 0 if it has none."""
        regression = spec.task == "regression"
        has_sparse, has_trees, self._has_discriminant = (name in members for name in MEMBERS)
        self._enabled = np.array((first_context > 0, has_sparse, has_trees, self._has_discriminant))
        fitted = has_trees or self._has_discriminant
        self._settings = Settings(
            regression, first_context > 0, has_sparse, fitted, spec.seed, first_context
        )
        self._learnt = Learnt(
            np.zeros(2, np.int64),
            scaling.new_scaler(),
            history.new_codes(),
            sparse.new_groups(),
            stack.new_stack(regression, with_discriminant=self._has_discriminant and not has_trees),
        )
        self._hashed = Hashed(history.new_categories(), sparse.new_weights())
        self._refits, self._units = Refits(spec.seed, has_trees, self._has_discriminant), Units()
        self._room, self._take_steps = (-1, -1, -1), Shortcut(take_steps)
        self._make_room(Schema(), 0)

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        self._make_room(schema, _most_tokens(table.token_start, steps.row))
        if not self._settings.regression:
            self._take(steps, table)
            return
        units = self._units
        medians = units.settle(steps)
        targets = units.standardised(steps.target)
        targets[: len(medians)] = np.nan
        self._take(
            steps._replace(target=targets, replaces=units.standardised(steps.replaces)), table
        )
        self._to_label_units(steps, table, medians)

    def state(self) -> State:
        categories, weights = self._hashed
        return (
            {name: array.copy() for name, array in _by_stored_name(self._learnt).items()}
            | {"room": np.array(self._room[:2])}
            | prefixed("stack", stack.stored(self._learnt.stack, self._has_discriminant))
            | prefixed("scaler", scaling.stored(self._learnt.scaler))
            | prefixed("categories", hashing.packed(self._categories(), categories.token != 0))
            | prefixed("weights", hashing.packed({"sums": weights.sums}, sparse.in_use(weights)))
            | prefixed("trees", self._refits.state())
            | prefixed("units", self._units.state())
        )

    def restore(self, state: State, schema: Schema) -> None:
        self._make_room(schema_then(state, schema), 0)
        fill(_by_stored_name(self._learnt), state)
        stack.restore(self._learnt.stack, self._has_discriminant, section("stack", state))
        scaler = scaling.restored(section("scaler", state))
        self._learnt = self._learnt._replace(scaler=scaler)
        self._refits.restore(section("trees", state))
        hashing.unpack(section("categories", state), self._categories())
        hashing.unpack(section("weights", state), {"sums": self._hashed.weights.sums})
        self._hashed.weights.used[0] = np.count_nonzero(sparse.in_use(self._hashed.weights))
        self._units.restore(section("units", state))
        self._make_room(schema, 0)

    def forget(self, indices: I32) -> None:
        indices = indices[indices < len(self._learnt.scaler.seen)]
        scaling.forget(self._learnt.scaler, indices)
        sparse.forget(self._hashed.weights, self._learnt.groups, indices, self._room[1])
        examples.retire(self._refits.columns, examples.FIRST_INDEX + indices.astype(np.int64))

    def members(self) -> dict[str, Member]:
        """Those of its own that take part. The first stage has the rest of the weight."""
        state, shares = self._learnt.stack, self._shares()
        accuracy = (state.right / max(state.totals[stack.SCORED], 1)).clip(max=1)
        return {
            name: Member(float(accuracy[member]), float(shares[member]))
            for name, member in MEMBERS.items()
            if shares[member]
        }

    def parameters(self) -> int:
        fitted = len(self._refits.ensemble.value) + self._refits.discriminant.means.size
        return int(self._hashed.weights.used[0]) + fitted

    def _categories(self) -> State:
        table = self._hashed.categories
        return {"token": table.token, "sums": table.sums, "latest": table.latest}

    def _shares(self) -> F64:
        shares: F64 = self._learnt.stack.shares * self._enabled
        return shares / float(shares.sum())

    def _take(self, steps: Steps, table: Table) -> None:
        refits, totals, step = self._refits, self._learnt.totals, 0
        if refits.is_interrupted and (steps.kind != PREDICT).any():
            refits.resume()
        while step < len(steps.kind):
            models = refits.ensemble, refits.discriminant
            fitted = Fitted(refits.columns, refits.examples, *models, refits.plan)
            state = (self._learnt, self._hashed, fitted, self._work, self._settings)
            step = self._take_steps(*state, steps, table, step)
            if refits.need_attention(totals[ROWS]):
                weight = float(self._shares()[stack.BOOSTED :].sum())
                spread = float(self._learnt.stack.totals[stack.SPREAD])
                refits.attend(int(totals[ROWS]), int(totals[CLASSES]), spread, weight)

    def _to_label_units(self, steps: Steps, table: Table, medians: F64) -> None:
        """Until the members have had a label, the answer is the median of the first few."""
        asked = np.flatnonzero(steps.kind & PREDICT)
        rows, units = steps.row[asked], self._units
        answered = table.context[rows, self._settings.context + STACK_CONTEXT] > 0
        answers = units.origin + units.unit * np.where(answered, table.answer[rows, 0], 0.0)
        early = asked[asked < len(medians)]
        answers[: len(early)] = medians[early]
        table.answer[rows, 0] = answers

    def _make_room(self, schema: Schema, tokens: int) -> None:
        indices, outputs = len(schema.columns), max(2, len(schema.classes))
        if (scaler := scaling.fitted(self._learnt.scaler, schema)) is not self._learnt.scaler:
            self._learnt = self._learnt._replace(scaler=scaler)
        if (indices, outputs) == self._room[:2] and tokens <= self._room[2]:
            return
        self._room = indices, outputs, max(2 * tokens, self._room[2])
        self._learnt = self._learnt._replace(stack=stack.fitted_stack(self._learnt.stack, outputs))
        self._refits.make_room(indices, outputs)
        self._work = Scratch(
            history.new_summary(),
            sparse.new_terms(indices + self._room[2], outputs),
            boosted.new_walk(),
            discriminant.new_place(),
            stack.new_stack_scratch(outputs),
        )


@kernel
def _most_tokens(start: I64, rows: I64) -> int:
    most = 0
    for row in rows:
        most = max(most, start[row + 1] - start[row])
    return most


def _by_stored_name(learnt: Learnt) -> State:
    """These names are part of the stored format."""
    return {
        "totals": learnt.totals,
        "codes.feature": learnt.codes.feature,
        "codes.token": learnt.codes.token,
        "codes.latest": learnt.codes.latest,
        "codes.cursor": learnt.codes.cursor,
        "groups.sums": learnt.groups.sums,
    }
