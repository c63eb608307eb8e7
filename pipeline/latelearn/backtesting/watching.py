"""What is seen of a run while it lasts: its progress, and its warnings."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_LOGGERS = [logging.getLogger(name) for name in ("latelearn", "latelearn_producers")]
_QUIET_SECONDS = 1.0  # a step that is over sooner shows no progress


@contextmanager
def progress(step: str, total: int | None, *, is_shown: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the number of rows so far."""
    if not is_shown:
        yield lambda _: None
        return
    from tqdm import tqdm

    looks = {"unit": " rows", "unit_scale": True, "leave": False, "miniters": 0}
    with tqdm(desc=step, total=total, delay=_QUIET_SECONDS, **looks) as bar:  # type: ignore[call-overload]
        yield lambda rows: bar.update(rows - bar.n)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Those of this thread, each once. They are still logged."""
    collector = _Collector()
    with ExitStack() as stack:
        for logger in _LOGGERS:
            logger.addHandler(collector)
            stack.callback(logger.removeHandler, collector)
        yield collector.messages


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._thread = threading.get_ident()
        # Python prints a warning by itself only while there is no handler, such as this one.
        self._printer = None if any(log.hasHandlers() for log in _LOGGERS) else logging.lastResort

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread and record.getMessage() not in self.messages:
            self.messages.append(record.getMessage())
        if self._printer:
            self._printer.handle(record)
