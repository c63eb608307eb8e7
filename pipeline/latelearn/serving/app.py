"""The HTTP endpoints: /predict, /healthz, /readyz, /metrics and /openapi.json."""

import asyncio
import hmac
import logging
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple, Protocol

import msgspec
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from latelearn.errors import LatelearnError
from latelearn.serving.answering import UNNAMED, Models, RequestError, split_body
from latelearn.serving.bodies import Bodies
from latelearn.serving.metrics import ServeMetrics
from latelearn.serving.openapi import DESCRIPTION
from latelearn.serving.row import Row
from latelearn.serving.settings import MAX_BODY_BYTES, MAX_REASONS, REQUEST_SECONDS

_log = logging.getLogger(__name__)
_COUNTS = {str(count): count for count in range(MAX_REASONS + 1)}
_SECONDS_TO_ARRIVE = 0.05  # for a request that was on its way
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


class ModelSource(Protocol):
    models: Models | None
    problem: str  # why there are none, or not all

    def is_alive(self) -> bool: ...


class RowSink(Protocol):
    most_bytes: int  # of a row with its key

    def record(self, rows: list[Row]) -> None: ...


class _Query(NamedTuple):
    reasons: int = 0
    record: bool = True
    key: bytes | None = None


class Service:
    def __init__(
        self,
        source: ModelSource,
        sink: RowSink,
        metrics: ServeMetrics,
        token: str | None,
    ) -> None:
        self._source, self._sink, self._metrics = source, sink, metrics
        self._token = token and token.strip().encode()  # a secret's file ends in a newline
        self._bodies = Bodies()
        self._has_been_ready = self._is_stopping = False

    def application(self) -> web.Application:
        app = web.Application()
        app.router.add_post("/predict", self._predict)
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/readyz", self._readiness)
        app.router.add_get("/metrics", self._scrape)
        app.router.add_get("/openapi.json", self._describe)
        return app

    async def finish_requests(self) -> None:
        """For when it no longer listens. Each connection is closed after its next answer."""
        self._is_stopping = True
        deadline = time.monotonic() + 2 * REQUEST_SECONDS
        await asyncio.sleep(_SECONDS_TO_ARRIVE)
        while self._bodies.in_flight and time.monotonic() < deadline:
            await asyncio.sleep(_SECONDS_TO_ARRIVE)

    async def _predict(self, request: web.Request) -> web.Response:
        began = time.perf_counter()
        try:
            self._check_token(request.headers.get("Authorization", ""))
            query = _parsed(request.query) if request.query_string else _Query()
            response = _json(await self.answer(await self._bodies.read(request), query))
        except RequestError as error:
            response = _refusal(error)
        except Exception as error:  # a user's own model can raise anything
            _log.error("no answer: %r", error, exc_info=not isinstance(error, LatelearnError))
            why = "the model failed: the server's log says why"
            response = _refusal(RequestError(HTTPStatus.INTERNAL_SERVER_ERROR, "failed", why))
        finally:
            self._bodies.release(request)
        if self._is_stopping:
            response.force_close()
        self._metrics.requests(response.status).inc()
        self._metrics.request_seconds.observe(time.perf_counter() - began)
        return response

    async def answer(self, body: bytes, query: _Query) -> bytes:
        """All the rows are answered and recorded, or none."""
        values, is_list = split_body(body)
        if not (models := self._source.models):
            raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, "no_model", self._source.problem)
        now, deadline = time.time_ns() // 10**6, time.monotonic() + REQUEST_SECONDS
        key = query.key or (None if query.record else UNNAMED)
        rows = [Row(i, now, key, value) for i, value in enumerate(values)]
        most_bytes = self._sink.most_bytes if query.record else MAX_BODY_BYTES
        unfit = self._metrics.unfit.inc
        for _ in models.answer(rows, query.reasons, unfit, most_bytes, counts=query.record):
            await asyncio.sleep(0)
            if time.monotonic() > deadline:
                why = f"it takes over {REQUEST_SECONDS:g} s to answer: send fewer records at once"
                raise RequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too_much_work", why)
        if query.record:
            self._sink.record(rows)
        self._metrics.rows.inc(len(rows))
        return b"[%b]" % b",".join([row.answer for row in rows]) if is_list else rows[0].answer

    def _check_token(self, header: str) -> None:
        if self._token:
            scheme, _, token = header.partition(" ")
            given = token.strip().encode(errors="surrogateescape")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given, self._token):
                why = (
                    "the token is wrong" if token else "send the header Authorization: Bearer TOKEN"
                )
                raise RequestError(HTTPStatus.UNAUTHORIZED, "unauthorized", why)

    async def _health(self, _: web.Request) -> web.Response:
        return _probe(self._source.is_alive(), "the models are no longer followed")

    async def _readiness(self, _: web.Request) -> web.Response:
        """Once ready, always: what ails Kafka or the workers would take out every replica alike."""
        models = self._source.models
        self._has_been_ready |= bool(models and models.is_complete)
        return _probe(self._has_been_ready, self._source.problem)

    async def _scrape(self, _: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(self._metrics.registry), headers=headers)

    async def _describe(self, _: web.Request) -> web.Response:
        return _json(msgspec.json.encode(DESCRIPTION))


def _parsed(parameters: Mapping[str, str]) -> _Query:
    reasons = _COUNTS.get(parameters.get("reasons", "0"))
    record = _TRUTHS.get(parameters.get("record", "true").lower())
    if unknown := parameters.keys() - _Query._fields:
        why = f"there is no parameter {min(unknown)[:40]!r}, only {', '.join(_Query._fields)}"
    elif reasons is None:
        why = f"reasons must be a whole number from 0 to {MAX_REASONS}"
    elif record is None:
        why = "record must be true or false"
    else:
        return _Query(reasons, record, parameters.get("key", "").encode(errors="replace") or None)
    raise RequestError(HTTPStatus.BAD_REQUEST, "bad_parameter", why)


def _json(body: bytes, status: int = HTTPStatus.OK.value) -> web.Response:
    return web.Response(body=body, status=status, content_type="application/json")


def _refusal(error: RequestError) -> web.Response:
    place = {} if error.index is None else {"index": error.index}
    body = msgspec.json.encode({"error": str(error), "reason": error.reason} | place)
    response = _json(body, error.status.value)
    if error.status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    elif error.status == HTTPStatus.SERVICE_UNAVAILABLE:
        response.headers["Retry-After"] = "1"
    return response


def _probe(is_well: bool, problem: str) -> web.Response:
    status = HTTPStatus.OK if is_well else HTTPStatus.SERVICE_UNAVAILABLE
    return web.Response(text="OK\n" if is_well else f"{problem}\n", status=status)
