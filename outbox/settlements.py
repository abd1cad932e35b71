"""Turning what a callback or a poll said into the worker's report."""

from collections.abc import Iterable
from typing import Literal

from remit.apps.settlements import Confirm, Settlement
from remit.apps.signatures import jsonable
from remit.outbox.tool_secrets import loggable
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, suppress_refusal
from remit.schemas.hashing import exact
from remit.schemas.settlements import ReportSettlement
from remit.streams.link.personal import Answering
from remit.text.redaction import redact


async def report_of(
    settlement: Settlement,
    source: Literal["callback", "poll"],
    tools: tuple[str, ...],
    about: Answering,
    secrets: Iterable[str] = (),
) -> ReportSettlement:
    """A write of someone who has been erased can still bounce. Only the words are left out."""
    outcome: Literal["confirmed", "bounced"]
    if isinstance(settlement, Confirm):
        outcome = "confirmed"
        said, _ = redact(jsonable(settlement.result), by_form=False, by_name=False, known=secrets)
        await about.note_result(said)
    else:
        outcome, said = "bounced", loggable(str(settlement.reason or ""), secrets)[0] or None
    value: Payload | None = None
    with suppress_refusal(Refusal.PAYLOAD_ERASED):
        value = None if said is None else await about.vault.awrap_bytes(exact(said), about.key_id)
    return ReportSettlement(settlement.key, outcome, source, tools, value)
