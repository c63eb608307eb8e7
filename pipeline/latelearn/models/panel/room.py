"""A stage stores the indices and classes that it had room for: the schema may have grown since."""

from latelearn.features.schema import Schema
from latelearn.jit.arrays import State


def schema_then(state: State, schema: Schema) -> Schema:
    indices, classes = state["room"].tolist()
    return Schema(schema.columns[:indices], schema.is_category[:indices], schema.classes[:classes])
