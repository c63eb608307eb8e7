"""A real `latelearn serve`, and a caller that knows only HTTP."""

import json
from contextlib import closing
from http.client import HTTPConnection

from latelearn.local_broker.broker import free_port
from tests.integration.harness import Process, WorkerProcess


def post(port, body, query="", headers=None):
    """The status and the JSON. A body that is not bytes is sent as JSON."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", f"/predict{query}", data, headers or {})
        answer = connection.getresponse()
        return answer.status, json.loads(answer.read())


class ServeProcess(WorkerProcess):
    """It has the worker's probes and metrics."""

    def __init__(self, connection, topics, folder, *flags):
        self.port = free_port()
        Process.__init__(self, connection, topics, folder, "serve", "--port", self.port, *flags)

    def predict(self, body, query=""):
        status, answer = post(self.port, body, query)
        assert status == 200, answer
        return answer
