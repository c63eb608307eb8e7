"""Reads a stream's topics from their start to their present end. It joins and commits nothing."""

import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing
from operator import attrgetter

from latelearn.errors import BrokerError
from latelearn.formats.batches import NO_LABELS, NO_ROWS, Labels, Rows
from latelearn.formats.decoder import Decoder
from latelearn.kafka.clients.admin import connect, describe_topics, persistently, topic_infos
from latelearn.kafka.clients.config import REQUEST_SECONDS
from latelearn.kafka.clients.poller import Poller
from latelearn.kafka.cluster import Cluster
from latelearn.kafka.connection import Connection
from latelearn.kafka.inputs.buffer import TopicBuffer
from latelearn.kafka.inputs.inbox import SILENCE_SECONDS, Inbox, Taken
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Fetched

_POLL_SECONDS, _PATIENCE_SECONDS = 0.1, 2 * REQUEST_SECONDS
# The inbox's clock stands still, and every end has long been certain, so it waits for nothing else.
_NOW = 1.0
_CONFIRMED_AT = _NOW + 2 * SILENCE_SECONDS


def read_backlog(
    connection: Connection, topics: Topics, decoder: Decoder
) -> Iterator[Taken[Rows, Labels]]:
    """In the order in which a new worker would take them."""
    names, admin = (topics.features, topics.labels), connect(connection)
    found = topic_infos(persistently(lambda: describe_topics(admin, names)))
    if missing := set(names) - found.keys():
        raise BrokerError(f"there is no topic {min(missing)} at {connection.bootstrap_servers}")
    partitions = [(name, number) for name in names for number in range(found[name].partitions)]
    ranges = persistently(lambda: Cluster(connection, topics).offset_ranges(partitions))
    inbox = Inbox(
        TopicBuffer(names[0], NO_ROWS, decoder.rows, has_labels=False),
        TopicBuffer(names[1], NO_LABELS, decoder.labels, has_labels=True),
    )
    for (name, number), (first, end) in ranges.items():
        inbox.buffers[names.index(name)].assign(number, first, backlog_end=end, now=_NOW)
    ends = {where: end for where, (_, end) in ranges.items()}
    most = max(topic.partitions for topic in found.values())
    with closing(Poller(connection, topics.group, names, most)) as poller:
        moved_at = time.monotonic()
        while (offsets := inbox.offsets()) != ends:
            request = inbox.request(_POLL_SECONDS)
            unread = {where: at for where, at in request.positions.items() if at < ends[where]}
            fetched = poller.poll(request._replace(positions=unread, to_confirm=set())).fetched
            done = {w: Fetched(end, [], end, end, 0) for w, end in ends.items() if w not in unread}
            inbox.add({w: _up_to(one, ends[w]) for w, one in ({**fetched} | done).items()}, _NOW)
            yield inbox.take(_NOW)
            if (inbox.offsets(), inbox.request().positions) != (offsets, request.positions):
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > _PATIENCE_SECONDS:
                raise BrokerError(f"the topics of {topics.stream} could not be read to their end")


def _up_to(fetched: Fetched, end: int) -> Fetched:
    """As if nothing had been written since."""
    records = fetched.records[: bisect_left(fetched.records, end, key=attrgetter("offset"))]
    position = min(fetched.position, end)
    return fetched._replace(records=records, position=position, end=end, told_at=_CONFIRMED_AT)
