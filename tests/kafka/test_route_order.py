from latelearn.formats.decoder import Decoder
from latelearn.formats.shape import RecordShape
from latelearn.kafka.route.sources import Source, in_order
from latelearn.kafka.transport import Fetched
from tests.kafka.driver import record, row


def source_of(times, more=0):
    source, end = Source("t", 0, 0, 0, has_labels=False), len(times)
    values = [b"?" if time is None else row(str(time), time) for time in times]
    records = [record(value, offset=i) for i, value in enumerate(values)]
    source.add(Fetched(0, records, end, end + more, 0.0), Decoder(RecordShape()))
    return source


def copied(*sources):
    return [int(item.time) for _, item in in_order(list(sources)) if item.record.value != b"?"]


def test_one_wrong_clock_holds_up_nothing_behind_it():
    evens, odds = [*range(0, 40, 2)], [*range(1, 40, 2)]
    evens.insert(3, 9999)
    odds.insert(9, -9999)
    order = [time for time in copied(source_of(evens), source_of(odds)) if abs(time) < 9999]
    assert max(abs(place - time) for place, time in enumerate(order)) <= 3


def test_bad_records_do_not_move_the_record_before_them():
    first = source_of([0, 4, None, None, None, 6, 9, None])
    assert copied(first, source_of([1, 2, 3, 5, 7, 8])) == [*range(10)]


def test_nothing_passes_a_partition_that_has_more_to_fetch():
    assert copied(source_of(range(100)), source_of([], more=1)) == []
    assert max(copied(source_of(range(100)), source_of(range(20), more=1))) < 20
