"""What a caller sees."""

import gzip
import json
import re
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import count
from types import SimpleNamespace

import pytest
from confluent_kafka import murmur2
from msgspec import structs

from latelearn.formats.shape import RecordShape
from latelearn.serving import app, bodies
from latelearn.serving.metrics import ServeMetrics
from latelearn.serving.settings import MAX_BODY_BYTES, MAX_BYTES_IN_FLIGHT, MAX_ROWS
from tests.deploy.tools import ROOT
from tests.integration.harness import wait_for


@pytest.fixture(scope="module")
def model(trained):
    return trained(lambda amount: "high" if amount > 0 else "low")


@pytest.fixture(scope="module")
def opposite(trained):
    return trained(lambda amount: "low" if amount > 0 else "high")


def row(id_="a", amount=1.5):
    return {"id": id_, "features": {"amount": amount, "noise": 0.3}}


def get(server, path):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=30)) as connection:
        connection.request("GET", path)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()


def test_a_row_is_answered_and_recorded_as_it_came_with_its_answer(start, model):
    server, body = start(model), b'{"features": {"amount": "1.5"},  "id": 17, "trace": "x"}'
    status, answer = server.post(body)
    assert status == 200
    assert answer.pop("probabilities")["high"] > 0.8
    assert answer == {"id": "17", "prediction": "high", "model": "skipe-rnn", "version": 7}
    (recorded,) = server.recorded
    assert (recorded.key, recorded.value) == (b"17", body)
    assert json.loads(recorded.answer) == server.post(body)[1]


def test_each_row_of_a_list_goes_to_the_model_of_its_key(start, model, opposite):
    server, rows = start(model, opposite), [row(f"r{i}", 1 + i / 999) for i in range(MAX_ROWS)]
    status, answers = server.post(rows)
    partitions = [murmur2(each["id"].encode(), 2) for each in rows]
    assert status == 200
    assert [answer["prediction"] for answer in answers] == [("high", "low")[p] for p in partitions]
    assert [(r.partition, json.loads(r.value)) for r in server.recorded] == [
        *zip(partitions, rows, strict=True)
    ]
    assert [server.post(each)[1] for each in rows[::97]] == answers[::97]
    assert server.post([]) == (200, [])


def test_a_key_chooses_the_partition_and_names_a_row_with_no_id(start, model, opposite):
    server = start(model, opposite)
    key = next(key for key in "abcdef" if murmur2(key.encode(), 2))
    _, answers = server.post([row("x"), row("y"), row(None)], f"?key={key}")
    assert [(a["id"], a["prediction"]) for a in answers] == [(i, "low") for i in ("x", "y", key)]
    assert {(r.key.decode(), r.partition) for r in server.recorded} == {(key, 1)}


def test_asking_without_recording_needs_no_id_and_gives_the_same_answer(start, model, opposite):
    server, rows = start(model, opposite), [row(name) for name in "abcdef"]
    asked = server.post(rows, "?record=false")
    assert server.post(row(None), "?record=False")[0] == 200
    assert not server.recorded
    assert asked == server.post(rows)


def test_records_are_read_in_the_streams_own_shape(start, model):
    server = start(model, shape=RecordShape(id_field="order.id", features_field="."))
    answer = server.post({"order": {"id": 7}, "amount": -1.5, "noise": 0.3})[1]
    assert answer == start(model).post(row("7", -1.5))[1]


def test_a_body_as_tools_really_send_it_gives_the_same_answer(start, model):
    server, rows = start(model), [row("a"), row("b", None)]
    body, wanted = json.dumps(rows).encode(), server.post(rows)
    assert server.post(b"\xef\xbb\xbf\r\n" + body + b"\r\n") == wanted
    assert server.post(body.replace(b"null", b"NaN")) == wanted
    assert server.post(gzip.compress(body), headers={"Content-Encoding": "gzip"}) == wanted


def test_rows_that_do_not_fit_the_model_are_counted(start, model):
    server = start(model)
    assert server.post([row(), {"id": "b", "features": {"AMOUNT": 1.5, "NOISE": 0.3}}])[0] == 200
    assert 'latelearn_serve_rows_unfit_total{stream="test"} 1.0' in get(server, "/metrics")[1]


def test_reasons_name_the_cause_and_leave_the_answer_alone(start, model):
    server = start(model)
    _, answers = server.post([row(str(i)) for i in range(9)], "?reasons=1")
    assert answers == [json.loads(each.answer) for each in server.recorded]
    (reason,) = answers[8].pop("reasons")
    assert (reason["feature"], reason["value"]) == ("amount", 1.5)
    assert abs(reason["effect"]) > 0.1
    assert answers[8] == server.post(row("8"))[1]


def test_a_regressor_answers_with_a_number_and_its_interval(start, trained):
    server = start(trained(lambda amount: 100 + 10 * amount, name="panel", task="regression"))
    _, answer = server.post(row(amount=1.0), "?reasons=1")
    low, high = answer["interval"]
    assert low <= answer["prediction"] <= high
    assert answer["prediction"] == pytest.approx(110, abs=3)
    assert answer["reasons"][0]["feature"] == "amount"


BAD = {
    "empty": (b"", "", 400, "not_json"),
    "form": (b"amount=1", "", 400, "not_json"),
    "cut short": (json.dumps([row()]).encode()[:-1], "", 400, "not_json"),
    "not text": (b'["\xff', "", 400, "not_json"),
    "a number": (b"7", "", 400, "wrong_shape"),
    "flat": ({"id": "a", "amount": 1}, "", 400, "wrong_shape"),
    "no id": (row(None), "", 400, "no_id"),
    "infinite": (row(amount=float("inf")), "", 400, "infinite_value"),
    "milliseconds": (row() | {"time": 1.8e12}, "", 400, "future_time"),
    "deep": (b"[" * 100_000, "", 400, "too_deep"),
    "long record": (row(amount="x" * (600 << 10)), "", 413, "too_large"),
    "long list": ([row()] * (MAX_ROWS + 1), "", 413, "too_large"),
    "long body": (b" " * (MAX_BODY_BYTES + 1), "", 413, "too_large"),
    "misspelt": (row(), "?recrod=false", 400, "bad_parameter"),
    "not a truth": (row(), "?record=no", 400, "bad_parameter"),
    "not a count": (row(), "?reasons=-1", 400, "bad_parameter"),
}


@pytest.mark.parametrize(("body", "query", "status", "reason"), BAD.values(), ids=BAD)
def test_bad_input_gets_a_4xx_that_names_the_cause(start, model, body, query, status, reason):
    server = start(model)
    got, error = server.post(body, query)
    assert (got, error["reason"]) == (status, reason), error
    assert not server.recorded
    assert server.post(row())[0] == 200
    assert f'_requests_total{{code="{status}",stream="test"}} 1.0' in get(server, "/metrics")[1]


def test_one_bad_record_is_pointed_out_and_none_of_its_list_is_recorded(start, model):
    server = start(model)
    status, error = server.post([row(), row(), {"id": "c"}])
    assert (status, error["index"], server.recorded) == (400, 2, [])
    assert "features" in error["error"]


def test_a_compressed_body_is_limited_by_its_full_size(start, model):
    server, headers = start(model), {"Content-Encoding": "gzip"}
    assert server.post(gzip.compress(b" " * (MAX_BODY_BYTES + 1)), headers=headers)[0] == 413


def test_time_is_limited(start, model, monkeypatch):
    server = start(model)
    monkeypatch.setattr(bodies, "REQUEST_SECONDS", 0.05)
    with socket.create_connection(("127.0.0.1", server.port), 30) as caller:
        caller.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{")
        assert caller.recv(99).startswith(b"HTTP/1.1 408")
    monkeypatch.setattr(
        app, "time", SimpleNamespace(**vars(time) | {"monotonic": count().__next__})
    )
    monkeypatch.setattr(app, "REQUEST_SECONDS", 5)  # each look at that clock takes a second
    status, error = server.post([row()] * 100, "?reasons=2")
    assert (status, error["reason"], server.recorded) == (413, "too_much_work", [])


def begin_request(server, body, sent):
    caller = socket.create_connection(("127.0.0.1", server.port), 30)
    head = b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(body)
    caller.sendall(head + body[:sent])
    return caller


def test_bodies_in_flight_are_limited_together_and_small_ones_still_get_in(start, model):
    server, body = start(model), json.dumps(row()).encode().ljust(MAX_BODY_BYTES)
    fitting = MAX_BYTES_IN_FLIGHT // MAX_BODY_BYTES
    with ExitStack() as stack:
        silent = [stack.enter_context(begin_request(server, body, 0)) for _ in range(2 * fitting)]
        callers = [stack.enter_context(begin_request(server, body, -1)) for _ in range(fitting + 1)]
        (refused,) = select.select(callers + silent, [], [], 5)[0]
        answer = refused.recv(999)
        assert answer.startswith(b"HTTP/1.1 503")
        assert b"Retry-After: 1" in answer
        assert server.post(row())[0] == 200
        callers.remove(refused)
        callers[0].sendall(b" ")
        assert callers[0].recv(99).startswith(b"HTTP/1.1 200")
    wait_for(lambda: server.post(body)[0] == 200, "room")


def test_a_body_that_is_arriving_when_the_server_stops_is_answered(start, model):
    server, body = start(model), json.dumps(row()).encode()
    with begin_request(server, body, 5) as caller, ThreadPoolExecutor() as pool:
        assert get(server, "/healthz")[0] == 200
        stopped = pool.submit(server.stop)
        time.sleep(0.5)
        caller.sendall(body[5:])
        answer = caller.recv(999)
        stopped.result(5)
    assert answer.startswith(b"HTTP/1.1 200")
    assert b"Connection: close" in answer
    assert len(server.recorded) == 1


def test_a_row_that_kafka_would_not_take_is_refused_unless_it_is_only_asked_about(start, model):
    server, rows = start(model, most_bytes=1000), [row(), row(amount="x" * 1000)]
    status, error = server.post(rows)
    assert (status, error["reason"], error["index"], server.recorded) == (413, "too_large", 1, [])
    assert server.post(rows, "?record=false")[0] == 200


@pytest.mark.parametrize(
    "line",
    [b": Bearer sesame" + b"x" * 9000, b": Bearer sesame\x01", b" Bearer sesame"],
    ids=range(3),
)
def test_a_malformed_request_is_logged_without_its_token(start, model, caplog, line):
    server = start(model, token="sesame")
    with socket.create_connection(("127.0.0.1", server.port), 30) as caller:
        caller.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nAuthorization%b\r\n\r\n" % line)
        assert b" 400 " in caller.recv(99)
    assert "not valid HTTP" in caplog.text
    assert "sesame" not in caplog.text


def test_a_token_guards_predictions_alone(start, model):
    server = start(model, token="sesame\n")
    for header in ("", "Bearer sesam", "Basic sesame", "Bearer sésame"):
        assert server.post(row(), headers={"Authorization": header})[0] == 401
    assert not server.recorded
    assert server.post(row(), headers={"Authorization": "bearer sesame"})[0] == 200
    assert [get(server, path)[0] for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3


def test_it_is_ready_once_it_has_had_every_model(start, model):
    server, rows = start(), [row(name) for name in "abcdef"]
    assert get(server, "/readyz") == (503, "not read yet\n")
    assert server.post(rows) == (503, {"error": "not read yet", "reason": "no_model"})
    server.source.models = half = start(model, None).source.models
    assert get(server, "/readyz")[0] == server.post(rows)[0] == 503
    assert not server.recorded
    server.source.models = start(model, model).source.models
    assert get(server, "/readyz")[0] == server.post(rows)[0] == 200
    server.source.models = half  # as when the topic has just gained a partition
    assert get(server, "/readyz")[0] == get(server, "/healthz")[0] == 200
    server.source.is_alive = lambda: False
    assert get(server, "/healthz")[0] == 503


def test_a_model_that_fails_gives_a_500_and_a_log_line(start, model, caplog):
    server = start(model._replace(predictor=None))
    assert (server.post(row())[0], server.recorded) == (500, [])
    assert "AttributeError" in caplog.text


def test_the_description_fits_the_answers(start, model):
    server = start(model)
    text = get(server, "/openapi.json")[1]
    description = json.loads(text)
    schemas = description["components"]["schemas"]
    _, answer = server.post(schemas["Row"]["examples"][0], "?reasons=1&record=true&key=a")
    seen = {"Prediction": answer, "Reason": answer["reasons"][0], "Error": server.post([{}])[1]}
    for name, value in seen.items():
        assert set(schemas[name]["required"]) <= value.keys() <= schemas[name]["properties"].keys()
    assert set(re.findall(r'"#/components/schemas/(\w+)"', text)) == schemas.keys()
    assert all(get(server, path)[0] == 200 for path in description["paths"].keys() - {"/predict"})


def test_the_manual_lists_every_metric():
    families = [f for f in ServeMetrics("test").registry.collect() if "latelearn" in f.name]
    names = {f.name + "_total" * (f.type == "counter") for f in families}
    manual = (ROOT / "docs" / "serving.md").read_text()
    assert set(re.findall(r"^\| `(latelearn_\w+)`", manual, re.M)) == names


def test_a_caller_is_told_which_flagged_rows_to_let_through(start, trained):
    model = trained(lambda amount: int(amount > 0))
    model.predictor.decide_by(
        structs.replace(model.predictor.model.spec, explore=0.3, declines=True)
    )
    server = start(model)
    rows = [{"id": n, "features": {"amount": 2 if n < 200 else -2}} for n in range(300)]
    answers, again = (server.post(rows)[1] for _ in range(2))
    explored = [int(answer["id"]) for answer in answers if answer.get("explored")]
    assert 40 < len(explored) < 80
    assert (max(explored) < 200, again) == (True, answers)
    assert not any("explored" in answer for answer in server.post(rows, "?record=false")[1])
    assert server.post(rows[0] | {"weight": -1})[1]["reason"] == "bad_weight"
