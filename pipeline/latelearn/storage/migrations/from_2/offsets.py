"""In format 2 a model read one partition of each topic."""

from typing import Any


def header_of(header: Any) -> Any:
    offsets = {topic: [offset] for topic, offset in header["offsets"].items()}
    return header | {"models": None, "offsets": offsets, "watermarks": {}}
