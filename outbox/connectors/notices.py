"""Sending Remit's notices: as signed webhooks, to Slack, and by mail."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from html import escape

from remit.apps.app import App
from remit.apps.operation import Operation, Retry
from remit.kernel.tools import Refused
from remit.outbox.connectors.channels import Notice, add_channel
from remit.outbox.connectors.http import Http
from remit.outbox.connectors.letters import checked_console, letter_of, link_to
from remit.outbox.connectors.secrets import Secret, require_secret
from remit.outbox.connectors.smtp import Smtp, checked_address
from remit.policy.control.grants import EVERY_ROLE, OPERATOR
from remit.schemas.control import TERSE
from remit.schemas.errors import RemitError
from remit.text.display import cut

_GONE = "HTTP 410"  # the one answer that Standard Webhooks takes as final
_SLACK_CHARS = 3000  # in one block


def notify(app: App, url: str | Secret, *, signing: Secret, console: str | None = None) -> None:
    """Post to `url` whenever a human is needed. A resend has the same `webhook-id`.

    With `console`, a notice also has the card's essentials and link, and its answer follows.
    """
    endpoint, site = Http(url, signing=signing), console and checked_console(console)

    async def send(op: Operation, notice: Notice) -> None:
        at = datetime.fromtimestamp(notice["at_ms"] / 1000, UTC)
        data = notice | {"link": link_to(site, notice)} if site else notice
        await _post(
            op, endpoint, {"type": f"remit.{notice['kind']}", "timestamp": at, "data": data}
        )

    add_channel(app, "webhook" if site else TERSE, send)


def notify_slack(app: App, url: Secret, *, console: str) -> None:
    """Post to a Slack incoming webhook. Only the link is markup, so no value mentions or links."""
    require_secret("url", url)
    endpoint, site = Http(url), checked_console(console)

    async def send(op: Operation, notice: Notice) -> None:
        letter = letter_of(notice, site)
        texts = [letter.headline, *(f"{name}: {text}" for name, text in letter.rows)]
        plain = ({"type": "plain_text", "text": _for_slack(it), "emoji": False} for it in texts)
        link = {"type": "mrkdwn", "text": f"<{letter.link}|Open it in Remit>", "verbatim": True}
        blocks = [{"type": "section", "text": text} for text in (*plain, link)]
        quiet = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        await _post(op, endpoint, {"text": _for_slack(letter.headline), "blocks": blocks} | quiet)

    add_channel(app, "slack", send)


def notify_mail(
    app: App, smtp: Smtp, *, to: Mapping[str, str | Sequence[str]], console: str
) -> None:
    """Mail those who can answer. `to` has addresses by role, and by `human:NAME` for stand-ins.

    Those under `*` get each notice for which nobody else has an address.
    """
    site = checked_console(console)
    if not (isinstance(to, Mapping) and to):
        raise RemitError('Give `to` as addresses by role, such as {"manager": "ap@example.com"}.')
    book = {who: [each] if isinstance(each, str) else list(each) for who, each in to.items()}
    for address in (address for addresses in book.values() for address in addresses):
        checked_address(address)

    async def send(op: Operation, notice: Notice) -> None:
        asked = [OPERATOR]
        if notice["kind"] in ("pending", "answered"):
            asked = [*notice["roles"], *notice["deputies"], *notice["stand_ins"]]
        addresses = [it for who in asked for it in book.get(who, ())] or book.get(EVERY_ROLE)
        if not addresses:
            raise Refused(f"notify_mail has no address for {' or '.join(asked)}, and none under *.")
        letter = letter_of(notice, site)
        lines = [letter.headline, letter.link, "", *(f"{name}: {it}" for name, it in letter.rows)]
        recipients = list(dict.fromkeys(addresses))
        await smtp.send(op, to=recipients, subject=letter.headline, text="\n".join(lines))

    add_channel(app, "mail", send)


def _for_slack(text: str) -> str:
    return cut(escape(text, quote=False), _SLACK_CHARS)


async def _post(op: Operation, endpoint: Http, message: object) -> None:
    try:
        await endpoint.send(op, "POST", json=message)
    except Refused as why:  # an endpoint that is being deployed can answer anything
        if str(why).startswith(_GONE):
            raise
        raise Retry(str(why)) from None
