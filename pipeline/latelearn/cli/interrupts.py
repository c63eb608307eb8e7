"""Lets a command finish its step when it is told to stop."""

import signal
import threading

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def stop_on_signal() -> threading.Event:
    """The first SIGINT or SIGTERM sets the event. A second one interrupts."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.default_int_handler)
        # Setting takes a lock, which the interrupted code may hold if it is waiting on the event.
        threading.Thread(target=stop.set).start()

    for number in _SIGNALS:
        signal.signal(number, handle)
    return stop
