"""Three real brokers on loopback, with a real cluster's settings: 3 replicas, 2 in sync.

Every connection to a broker or a controller, also from another one, goes through a proxy.
"""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from confluent_kafka import ElectionType, KafkaException

from latelearn.kafka.clients.admin import new_admin
from latelearn.kafka.connection import Connection
from latelearn.local_broker.broker import LocalKafka, free_port, new_cluster_id
from tests.integration.harness import wait_for
from tests.integration.proxy import Proxy

NODES = (1, 2, 3)
_INTERNAL_PARTITIONS = 3
_PROPERTIES = {
    "offsets.topic.replication.factor": "3",
    "offsets.topic.num.partitions": str(_INTERNAL_PARTITIONS),
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.num.partitions": str(_INTERNAL_PARTITIONS),
    "transaction.state.log.min.isr": "2",
    "group.min.session.timeout.ms": "6000",
    "broker.heartbeat.interval.ms": "1000",
    "broker.session.timeout.ms": "6000",
}


class Brokers:
    def __init__(self, folder):
        self._proxy, self._ports = Proxy(), {n: (free_port(), free_port()) for n in NODES}
        clients, controllers = (
            {n: self._proxy.forward(self._ports[n][kind]) for n in NODES} for kind in range(2)
        )
        voters, cluster_id = (
            ",".join(f"{n}@{at}" for n, at in controllers.items()),
            new_cluster_id(),
        )
        self.connection = Connection(bootstrap_servers=",".join(clients.values()))
        self.nodes, self._frozen = {}, set()
        for n in NODES:
            own = {
                "node.id": str(n),
                "listeners": "CLIENT://127.0.0.1:{},CONTROLLER://127.0.0.1:{}".format(
                    *self._ports[n]
                ),
                "advertised.listeners": f"CLIENT://{clients[n]},CONTROLLER://{controllers[n]}",
                "controller.quorum.voters": voters,
            }
            properties = _PROPERTIES | own
            self.nodes[n] = LocalKafka(
                folder / str(n), properties=properties, cluster_id=cluster_id
            )

    def __enter__(self):
        try:
            with ThreadPoolExecutor(len(NODES)) as pool:
                list(pool.map(LocalKafka.start, self.nodes.values()))
            self.wait_until_healthy()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.thaw()
        for node in self.nodes.values():
            node.stop(kill=True)
        self._proxy.close()

    def freeze(self, node):
        self._frozen.add(node)
        self.nodes[node].send_signal(signal.SIGSTOP)

    def cut(self, pid, node):
        """The link from that process to a broker."""
        self._proxy.cut(pid, self._ports[node])

    def cut_between(self, node, others):
        for other in others:
            self.cut(self.nodes[node]._process.pid, other)
            self.cut(self.nodes[other]._process.pid, node)

    def thaw(self):
        """And mend the links."""
        self._proxy.heal()
        while self._frozen:
            self.nodes[self._frozen.pop()].send_signal(signal.SIGCONT)

    def leader(self, topic, partition=0):
        return wait_for(self._metadata, "metadata").topics[topic].partitions[partition].leader

    def group_coordinator(self, group):
        return self.leader("__consumer_offsets", _internal_partition(group))

    def transaction_coordinator(self, transactional_id):
        return self.leader("__transaction_state", _internal_partition(transactional_id))

    def elect_preferred_leaders(self):
        admin = new_admin(self.connection)
        with suppress(KafkaException):  # no election may be needed
            admin.elect_leaders(ElectionType.PREFERRED).result()

    def wait_until_healthy(self):
        def is_healthy():
            if not (found := self._metadata()) or len(found.brokers) < len(NODES):
                return False
            partitions = [p for topic in found.topics.values() for p in topic.partitions.values()]
            return all(len(p.isrs) == len(p.replicas) and p.leader > 0 for p in partitions)

        wait_for(is_healthy, "all replicas to be in sync", pause=0.5)

    def _metadata(self):
        with suppress(KafkaException):
            return new_admin(self.connection).list_topics(timeout=3)


def _internal_partition(name):
    """Kafka goes by Java's hash of the name."""
    hashed = sum(ord(c) * 31**i for i, c in enumerate(reversed(name))) % 2**32
    return abs(hashed - 2**32 * (hashed >> 31)) % _INTERNAL_PARTITIONS
