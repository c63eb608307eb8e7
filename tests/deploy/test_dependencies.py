"""Faults of older libraries that other tests would meet only by chance."""

import subprocess
import sys

import psutil
import pytest
from confluent_kafka import Producer

FIRST_DECODE_IN_THREADS = """
import msgspec, threading, time

class Inner(msgspec.Struct):
    x: "time.sleep(0.2) or int"

class Outer(msgspec.Struct):
    inner: Inner

for _ in range(2):
    decode = lambda: print(msgspec.json.decode(b'{"inner": {"x": 1}}', type=Outer).inner.x)
    threading.Thread(target=decode).start()
    time.sleep(0.05)
"""


def test_two_threads_may_be_the_first_to_decode_a_type():
    """As they are when a worker restores two models."""
    printed = subprocess.check_output([sys.executable, "-c", FIRST_DECODE_IN_THREADS])
    assert printed.count(b"1") == 2


def test_a_full_producer_does_not_keep_the_headers_that_it_refuses():
    producer = Producer({"queue.buffering.max.messages": 1, "log_level": 0})
    producer.produce("topic", b"")
    before = psutil.Process().memory_info().rss
    for _ in range(1000):
        with pytest.raises(BufferError):
            producer.produce("topic", b"", headers=[("name", bytes(200_000))])
    producer.purge()
    assert psutil.Process().memory_info().rss - before < 50e6
