"""Sending Remit's notices as signed webhooks."""

from datetime import UTC, datetime
from typing import Any

from remit.apps.app import App
from remit.apps.operation import Operation, Retry
from remit.kernel.tools import Refused
from remit.outbox.connectors.http import Http
from remit.outbox.connectors.secrets import Secret
from remit.schemas.control import NOTIFY

_ATTEMPTS = 12  # with the back-off, a quarter of an hour
_GONE = "HTTP 410"  # the one answer that Standard Webhooks takes as final


def notify(app: App, url: str | Secret, *, signing: Secret) -> None:
    """Post to `url` whenever a human is needed. A resend has the same `webhook-id`."""
    endpoint = Http(url, signing=signing)

    @app.external(name=NOTIFY, idempotent=True, timeout=15, attempts=_ATTEMPTS)
    async def send_notice(op: Operation, /, notice: dict[str, Any]) -> None:
        at = datetime.fromtimestamp(notice["at_ms"] / 1000, UTC)
        message = {"type": f"remit.{notice['kind']}", "timestamp": at, "data": notice}
        try:
            await endpoint.send(op, "POST", json=message)
        except Refused as why:  # an endpoint that is being deployed can answer anything
            if str(why).startswith(_GONE):
                raise
            raise Retry(str(why)) from None
