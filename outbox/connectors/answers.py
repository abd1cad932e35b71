"""What an HTTP answer says about whether the write happened."""

import json
import time
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from remit.apps.operation import Retry
from remit.kernel.tools import Refused
from remit.outbox.connectors.secrets import InDoubt, Revealed

MAX_BODY_BYTES = 32 * 2**20
_QUOTED_CHARS = 500

_TURNED_AWAY_FOR_NOW = {408, 425, 429}
# 302 and 303 often follow a write that worked. 409 can mean that this key is still in progress.
_MAY_HAVE_ACTED = {302, 303, 409}


async def result_of(response: httpx.Response, revealed: Revealed) -> Any:
    """The body of a success, as JSON if it is JSON and otherwise as text. The rest raise."""
    try:
        text = revealed.scrub(await _text(response))
    except httpx.HTTPError as error:  # the status line has already said what happened
        text = f"The body could not be read: {type(error).__name__}."
    status = response.status_code
    if response.is_success:
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text
    said = f"HTTP {status}: {text[:_QUOTED_CHARS]}" if text else f"HTTP {status}"
    if status in _TURNED_AWAY_FOR_NOW:
        raise Retry(said, after=_seconds(response.headers.get("retry-after", "0")))
    if status in _MAY_HAVE_ACTED or status >= 500:
        raise InDoubt(said)
    raise Refused(said)


async def _text(response: httpx.Response) -> str:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            return f"The body was longer than {MAX_BODY_BYTES >> 20} MiB, and was not kept."
    return body.decode("utf-8-sig", errors="replace")


def _seconds(retry_after: str) -> float:
    try:
        if retry_after.isdigit():
            return float(retry_after)
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0
