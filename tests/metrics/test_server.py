import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest

from latelearn.errors import SettingsError
from latelearn.metrics.prometheus.metrics import Metrics
from latelearn.metrics.prometheus.server import serve


def start(port=0, metrics=None, alive=lambda: True, ready=lambda: True):
    return closing(
        serve(metrics or Metrics("s"), "127.0.0.1", port, is_alive=alive, is_ready=ready)
    )


def get(server, path):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=5)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_metrics_are_served_and_nothing_is_logged(status, capfd):
    metrics = Metrics("s")
    metrics.update(0, status)
    with start(metrics=metrics) as server:
        code, page = get(server, "/metrics")
        assert get(server, "/other")[0] == 404
    assert code == 200
    assert 'latelearn_predictions_total{model="skipe-rnn",partition="0",stream="s"} 600' in page
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("alive", "ready"), [(True, True), (True, False), (False, False)])
def test_each_probe_answers_for_itself(alive, ready):
    with start(alive=lambda: alive, ready=lambda: ready) as server:
        assert get(server, "/healthz")[0] == (200 if alive else 503)
        assert get(server, "/readyz?verbose")[0] == (200 if ready else 503)


def test_a_silent_client_holds_up_nobody():
    with start() as server, socket.create_connection(("127.0.0.1", server.port)):
        assert get(server, "/healthz")[0] == 200


def test_a_port_in_use_is_a_clear_error_and_is_free_again_after_close():
    with start() as first:
        get(first, "/healthz")
        with pytest.raises(SettingsError, match=rf"{first.port}: .*in use.*--metrics-port"):
            start(first.port)
    with start(first.port) as second:
        assert get(second, "/healthz")[0] == 200


def test_a_port_out_of_range_is_a_clear_error():
    with pytest.raises(SettingsError, match="0-65535"):
        start(70_000)
