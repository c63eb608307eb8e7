"""If this fails after an upgrade, streaming/faust_internals.py leans on a name that moved."""

import inspect

import faust
import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.consumer import fetcher, group_coordinator, subscription_state
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as driver

USED = {
    faust.App: "_new_transport _create_directories",
    BootStrategy: "enable_kafka_producer",
    driver.Consumer: "_new_consumer_thread _getmany _drain_messages seek_to_committed _thread",
    driver.AIOKafkaConsumerThread: "_create_worker_consumer _ensure_consumer _assignor",
    AIOKafkaConsumer: "_fetcher _coordinator _subscription",
    fetcher.Fetcher: "_get_actions_per_node _records _fetch_max_wait_ms _wait_consume_future",
    fetcher.PartitionRecords: "_consumer_record next_fetch_offset",
    fetcher.FetchResult: "getall _topic_partition _partition_records _update_position",
    group_coordinator.GroupCoordinator: "request_rejoin",
    subscription_state.Assignment: "state_value active",
    subscription_state.TopicPartitionState: "has_valid_position position paused lso timestamp",
}


@pytest.mark.parametrize("owner", USED, ids=lambda owner: owner.__name__)
def test_the_private_names_that_we_use_are_still_there(owner):
    family = [c for c in owner.__mro__ if c.__module__.startswith(("faust", "aiokafka"))]
    source = "".join(map(inspect.getsource, family))
    missing = [
        n for n in USED[owner].split() if not hasattr(owner, n) and f"self.{n}" not in source
    ]
    assert not missing


def test_the_fetcher_makes_its_batches_by_the_name_that_we_replace():
    assert "MemoryRecords(" in inspect.getsource(fetcher.Fetcher)
