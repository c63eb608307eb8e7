"""Reads requests' bodies, within limits on each and on all together."""

import asyncio
from contextlib import nullcontext
from http import HTTPStatus

from aiohttp import web

from latelearn.serving.answering import RequestError
from latelearn.serving.settings import (
    MAX_BODY_BYTES,
    MAX_BYTES_IN_FLIGHT,
    REQUEST_SECONDS,
    SMALL_BODY_BYTES,
)


class Bodies:
    """A body counts by what has arrived of it, so a caller who sends nothing keeps nobody out."""

    def __init__(self) -> None:
        self._sizes: dict[int, int] = {}  # by the `id` of each request in flight
        self._total = 0

    @property
    def in_flight(self) -> int:
        return len(self._sizes)

    async def read(self, request: web.Request) -> bytes:
        """It counts until `release`, which must follow whatever happens."""
        self._sizes[id(request)] = 0
        content, chunks = request.content, []
        _check_size(request.content_length or 0)
        try:
            async with nullcontext() if content.is_eof() else asyncio.timeout(REQUEST_SECONDS):
                while chunk := await content.readany():
                    self._add(id(request), len(chunk))
                    chunks.append(chunk)
        except TimeoutError:
            why = f"the body did not arrive within {REQUEST_SECONDS:g} s"
            raise RequestError(HTTPStatus.REQUEST_TIMEOUT, "too_slow", why) from None
        except (web.RequestPayloadError, ConnectionError):
            why = "the body is cut short, or is not compressed as its header says"
            raise RequestError(HTTPStatus.BAD_REQUEST, "not_json", why) from None
        else:
            return b"".join(chunks)
        finally:
            chunks.clear()  # an error's traceback would keep them

    def release(self, request: web.Request) -> None:
        self._total -= self._sizes.pop(id(request), 0)

    def _add(self, request: int, size: int) -> None:
        self._sizes[request] += size
        self._total += size
        _check_size(self._sizes[request])
        if self._total > MAX_BYTES_IN_FLIGHT and self._sizes[request] > SMALL_BODY_BYTES:
            why = "too many large bodies are in flight: try again"
            raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, "busy", why)


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        why = f"the body is over {MAX_BODY_BYTES} bytes"
        raise RequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too_large", why)
