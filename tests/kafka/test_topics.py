from concurrent.futures import Future
from types import SimpleNamespace

from latelearn.kafka.clients.admin import offset_range


def test_the_offsets_that_a_dead_leader_gives_are_asked_for_again():
    answers = iter([-1001, -1001, 0, -1001, 3, 5100])

    def list_offsets(asked, **_):
        (future := Future()).set_result(SimpleNamespace(offset=next(answers)))
        return dict.fromkeys(asked, future)

    admin = SimpleNamespace(list_offsets=list_offsets, list_topics=lambda *_, **__: None)
    assert offset_range(admin, "t", 0) == (3, 5100)
