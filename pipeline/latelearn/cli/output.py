"""What commands print: results on standard output, and all else on standard error."""

import logging
import sys
from typing import Any

import msgspec

# Faust logs under the module of a subclass.
_LIBRARIES = ("asyncio", "faust", "librdkafka", "mode", "latelearn.kafka.worker.app")


def printable(text: str) -> str:
    """One line that a terminal will not act on, whatever a user's data put into it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a live display puts itself in the place of standard error.
        print(*map(printable, self.format(record).split("\n")), sep="\n", file=sys.stderr)


def start_logging(*, is_service: bool = False, verbose: bool = False) -> None:
    """The Kafka libraries report much that they then recover from, so they speak only if asked."""
    handler = _Handler()
    prefix = "%(asctime)s %(levelname)s" if is_service else "latelearn:"
    handler.setFormatter(logging.Formatter(f"{prefix} %(message)s"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("latelearn").setLevel(logging.INFO if is_service else logging.WARNING)
    for name in _LIBRARIES:
        logging.getLogger(name).setLevel(logging.INFO if verbose else logging.CRITICAL + 1)


def announce_compiling() -> None:
    """Say so, once, if a kernel is not in the cache."""
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        has_spoken = False

        def on_start(self, _: object) -> None:
            if not self.has_spoken:
                self.has_spoken = True
                print("latelearn: compiling, once; later runs start at once", file=sys.stderr)

        def on_end(self, _: object) -> None: ...

    event.register("numba:compile", Listener())


def print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode())


def print_fields(fields: dict[str, Any]) -> None:
    print_rows(list(fields.items()))


def print_rows(rows: list[tuple[str, Any]]) -> None:
    width = max(len(name) for name, _ in rows) + 2
    for name, value in rows:
        print(printable(f"{name:<{width}}{value}"))
