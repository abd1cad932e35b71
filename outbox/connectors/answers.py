"""What an HTTP answer says about whether the write happened."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Self

import httpx

from remit.apps.operation import InDoubt, Retry
from remit.kernel.tools import Refused
from remit.outbox.connectors.secrets import MENDING_S, Revealed

MAX_BODY_BYTES = 32 * 2**20
_QUOTED_CHARS = 500

_TURNED_AWAY_FOR_NOW = {408, 421, 425, 429}
_NOT_SIGNED_IN = {401, 407}
# 302 and 303 often follow a write that worked. 409 can mean that this key is still in progress.
_MAY_HAVE_ACTED = {302, 303, 409}
# Remit asks for no coding, but some servers compress anyway. Others can swell without bound.
_CODINGS = {"", "identity", "gzip", "deflate"}
_SECONDS = re.compile(r"\d+(\.\d+)?", re.ASCII)


class _Unreadable(Exception):
    """Its text is kept in place of the body."""


@dataclass(frozen=True, slots=True)
class Answer:
    """Unless the body `is_read`, `text` says why it was not."""

    status: int
    headers: httpx.Headers
    text: str
    is_read: bool

    @classmethod
    async def of(cls, response: httpx.Response, revealed: Revealed) -> Self:
        try:
            text, is_read = await _text(response), True
        except _Unreadable as why:  # the status line has already said what happened
            text, is_read = str(why), False
        return cls(response.status_code, response.headers, revealed.scrub(text), is_read)

    @property
    def is_saved_error(self) -> bool:
        """The receiver did nothing now, and will give this key the same error for ever."""
        return self.status >= 500 and self.headers.get("idempotent-replayed") == "true"

    @property
    def body(self) -> Any:
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError):
            return self.text

    def require_success(self) -> None:
        status, wait_s = self.status, _wait_s(self.headers)
        if httpx.codes.is_success(status):
            return
        said = f"HTTP {status}: {self.text[:_QUOTED_CHARS]}" if self.text else f"HTTP {status}"
        if status in _MAY_HAVE_ACTED or status >= 500:
            raise InDoubt(said, after=wait_s or 0)
        if status in _TURNED_AWAY_FOR_NOW or (status >= 400 and wait_s is not None):
            raise Retry(said, after=wait_s or 0)
        if status in _NOT_SIGNED_IN:
            raise Retry(said, after=MENDING_S)
        raise Refused(said)

    def require_body(self) -> None:
        """For a read, which has nothing to give without one."""
        self.require_success()
        if not self.is_read:
            raise Retry(self.text)


async def _text(response: httpx.Response) -> str:
    if (coding := response.headers.get("content-encoding", "").lower()) not in _CODINGS:
        raise _Unreadable(f"The body was coded as {coding[:40]}, and was not kept.")
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                most = f"{MAX_BODY_BYTES >> 20} MiB"
                raise _Unreadable(f"The body was longer than {most}, and was not kept.")
        text = body.decode(response.encoding or "utf-8", errors="replace")
    except (httpx.HTTPError, LookupError) as error:
        raise _Unreadable(f"The body could not be read: {type(error).__name__}.") from None
    if "\0" in text:
        raise _Unreadable(f"The body was {len(body):,} bytes that are not text, and was not kept.")
    return text.removeprefix("\ufeff")


def _wait_s(headers: httpx.Headers) -> float | None:
    """How long the receiver asks to be left alone, if it does. Its own clock is the measure."""
    now = _time(headers.get("date", "")) or datetime.now(UTC).timestamp()
    if (asked := headers.get("retry-after")) is not None:
        return float(asked) if _SECONDS.fullmatch(asked) else max(0, _time(asked) - now)
    if headers.get("stripe-should-retry") == "true":
        return 0
    return None


def _time(date: str) -> float:
    with suppress(ValueError, OverflowError):
        parsed = parsedate_to_datetime(date)
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    return 0
