"""Injects seeded faults into three real brokers and the deployments of `live.py`.

python -m tests.integration.chaos --faults 100 --seed 1
"""

import argparse
import itertools
import logging
import random
import signal
import tempfile
import time
from pathlib import Path

from tests.integration.brokers import NODES, Brokers
from tests.integration.live import LABEL_PARTITIONS, Live

MOST_UNSERVED_SECONDS = 30
_FROZEN_SECONDS = 2, 9  # both within a session and beyond it


class Faults:
    """Each public method is a fault. It returns when all that it stopped is running again."""

    def __init__(self, brokers, live, seed):
        self._brokers, self._live, self._random = brokers, live, random.Random(seed)

    def kill_a_broker(self):
        self._kill(self._leader())

    def freeze_a_broker(self):
        self._freeze(self._leader())

    def kill_a_coordinator(self):
        self._kill(self._coordinator())

    def freeze_a_coordinator(self):
        self._freeze(self._coordinator())

    def kill_a_worker(self):
        self._random.choice(self._live.workers).restart()

    def freeze_a_worker(self):
        self._freeze(service=self._random.choice(self._live.workers))

    def cut_a_worker_from_a_broker(self):
        worker = self._random.choice(self._live.workers)
        node = self._random.choice((self._leader, self._coordinator))()
        self._brokers.cut(worker.running.process.pid, node)
        self._freeze(more_seconds=10)

    def cut_two_brokers_apart(self):
        node = self._leader()
        self._brokers.cut_between(node, [self._random.choice([n for n in NODES if n != node])])
        self._freeze(more_seconds=10)

    def cut_a_broker_from_the_others(self):
        """Clients still reach it, and it does not know that it has been replaced."""
        node = self._random.choice((self._leader, self._coordinator))()
        self._brokers.cut_between(node, set(NODES) - {node})
        self._freeze(more_seconds=10)

    def kill_route(self):
        self._live.router.restart()

    def freeze_route(self):
        self._freeze(service=self._live.router)

    def kill_a_broker_and_a_process(self):
        self._kill(self._coordinator(), self._random.choice(self._live.services).restart)

    def freeze_a_broker_and_a_process(self):
        self._freeze(self._leader(), self._random.choice(self._live.services))

    def kill_the_checkpoints_leader_during_a_restore(self):
        self._kill(self._begin_restore())

    def freeze_the_checkpoints_leader_during_a_restore(self):
        self._freeze(self._begin_restore())

    def kill_a_worker_during_its_restore(self):
        self._begin_restore()
        self._live.workers[2].restart()

    def elect_leaders_and_kill_a_worker(self):
        self._brokers.elect_preferred_leaders()
        self.kill_a_worker()

    def elect_leaders(self):
        self._brokers.elect_preferred_leaders()

    def roll_back_and_kill_the_worker(self):
        self._live.roll_back()
        time.sleep(self._random.uniform(0, 1))
        self._live.workers[3].restart()

    def promote_and_kill_the_worker(self):
        self._live.promote()
        time.sleep(self._random.uniform(0, 1))
        self._live.workers[3].restart()

    def restart_each_broker_in_turn(self):
        for node in self._brokers.nodes.values():
            node.stop()
            node.start()
            self._brokers.wait_until_healthy()

    def _leader(self):
        topic = self._random.choice(self._random.choice(self._live.streams).all)
        return self._known(self._brokers.leader(topic, self._random.randrange(LABEL_PARTITIONS)))

    def _coordinator(self):
        topics, brokers = self._random.choice(self._live.streams), self._brokers
        if self._random.random() < 0.5:
            return self._known(brokers.group_coordinator(topics.group))
        return self._known(brokers.transaction_coordinator(f"{topics.checkpoints}-0"))

    def _known(self, node):
        return node if node in NODES else NODES[0]

    def _begin_restore(self):
        leader, worker = self._brokers.leader(self._live.once.checkpoints), self._live.workers[2]
        worker.restart()
        worker.running.wait_for(lambda: "assigned models: 0" in worker.running.log, "a restore")
        time.sleep(self._random.uniform(0, 0.3))
        return self._known(leader)

    def _kill(self, node, meanwhile=lambda: None):
        self._brokers.nodes[node].stop(kill=True)
        meanwhile()
        self._brokers.nodes[node].start()

    def _freeze(self, node=None, service=None, more_seconds=0):
        if node:
            self._brokers.freeze(node)
        if service:
            service.freeze()
        time.sleep(self._random.uniform(*_FROZEN_SECONDS) + 3 * bool(node) + more_seconds)
        self._brokers.thaw()
        if service:
            service.thaw()


KINDS = [name for name in vars(Faults) if not name.startswith("_")]


def schedule(seed):
    """Every kind, in a new order each time round."""
    shuffler = random.Random(seed)
    while True:
        yield from shuffler.sample(KINDS, len(KINDS))


def inject(brokers, folder, kinds, seed):
    """Returns how long the models were unserved after each, once the cluster was healthy."""
    waits = []
    with Live(brokers.connection, folder) as live:
        faults = Faults(brokers, live, seed)
        live.seconds_until_served()
        for kind in kinds:
            getattr(faults, kind)()
            brokers.wait_until_healthy()
            waits.append(live.seconds_until_served())
            print(f"{len(waits):3} {kind}: served after {waits[-1]:.1f} s", flush=True)
        live.assert_unbroken()
        print(f"{live.rows:,} rows, {len(waits)} faults: all as in an unbroken run", flush=True)
    return waits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=600, help="begin no fault after this")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers are stopped
    logging.getLogger("librdkafka").disabled = True
    deadline, folder = time.monotonic() + 60 * given.minutes, Path(tempfile.mkdtemp("-faults"))
    print(f"the logs are in {folder}", flush=True)
    kinds = itertools.islice(schedule(given.seed), given.faults)
    with Brokers(folder) as brokers:
        timely = itertools.takewhile(lambda _: time.monotonic() < deadline, kinds)
        longest = max(inject(brokers, folder, timely, given.seed))
    print(f"the longest wait was {longest:.1f} s")
    raise SystemExit(longest > MOST_UNSERVED_SECONDS)


if __name__ == "__main__":
    main()
