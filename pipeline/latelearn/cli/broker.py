"""`latelearn broker`."""

from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory


def broker(*, port: int = 9092, dir: Path | None = None) -> None:
    """Run a single-node Apache Kafka on loopback, until interrupted.

    Parameters
    ----------
    port
        The port to listen on. 0 picks a free one.
    dir
        The folder for its data. By default a temporary one, which is deleted at the end.
    """
    from latelearn.local_broker.broker import LocalKafka

    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = dir or Path(stack.enter_context(TemporaryDirectory(prefix="latelearn-")))
        kafka = stack.enter_context(LocalKafka(folder, port, disposable=dir is None))
        print(f"Kafka is ready at {kafka.address}", flush=True)
        kafka.wait()
