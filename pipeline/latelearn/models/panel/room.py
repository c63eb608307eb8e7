"""A stage stores the slots and classes that it had room for, as the schema may have grown since."""

from latelearn.features.schema import Schema
from latelearn.jit.arrays import State


def schema_then(state: State, schema: Schema) -> Schema:
    slots, classes = state["room"].tolist()
    return Schema(schema.columns[:slots], schema.is_category[:slots], schema.classes[:classes])
