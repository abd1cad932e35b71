"""An operation as a search gives it: flat, and with its payloads opened."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from remit.projections.operations import OperationRecord
from remit.projections.search.writing import time_of
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.hashing import Json
from remit.schemas.keys import name_of
from remit.storage.personal import ERASED
from remit.storage.vault import Vault

MISSING = "[missing]"

_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True, slots=True)
class Match:
    """`time` is when it ended, or if it has not, when it was proposed."""

    time: datetime
    key: str
    session: str
    task: str
    step: str
    agent: str
    on_behalf_of: str | None
    tool: str
    outcome: str
    rule: str
    approved_by: list[str]
    edited_by: str | None
    settled_by: str | None
    undo: str | None
    currencies: dict[str, str]
    args: Json
    facts: Json
    result: Json


def moment(time_ms: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=time_ms)


def match_of(op: OperationRecord, vault: Vault) -> Match:
    result = op.result
    is_long = result is not None and result.inline is None
    return Match(
        time=moment(time_of(op)),
        key=op.key,
        session=op.session,
        task=op.task,
        step=op.name,
        agent=op.agent,
        on_behalf_of=op.on_behalf_of,
        tool=op.tool,
        outcome=op.status,
        rule=op.rule,
        approved_by=[name_of(it.by) for it in op.approvals],
        edited_by=op.edited_by and name_of(op.edited_by),
        settled_by=op.settled_by and name_of(op.settled_by),
        undo=op.undo,
        currencies=op.currencies,
        args=opened(op.args, vault),
        facts=opened(op.facts, vault),
        result=f"[{result.size} bytes]" if result and is_long else opened(result, vault),
    )


def opened(payload: Payload | None, vault: Vault) -> Json:
    try:
        return vault.open(payload)
    except RefusalError as why:
        return ERASED if why.code == Refusal.PAYLOAD_ERASED else MISSING
