"""Running an app's verifiers. They only read, so an order is all that one needs."""

import asyncio
import logging
from typing import Literal

from msgspec.structs import replace

from remit.apps.agents import TaskFunction
from remit.apps.signatures import jsonable
from remit.apps.verifiers import Claim, Receipt, Verdict
from remit.outbox.threads import own_threads
from remit.outbox.tool_secrets import loggable
from remit.schemas.envelopes import Payload
from remit.schemas.errors import RemitError
from remit.schemas.model import Intent
from remit.schemas.orders import TaskOrder
from remit.schemas.verdicts import Dossier, ReceiptCopy, ReportVerdict, TurnPage
from remit.storage.vault import Vault, is_unreadable

log = logging.getLogger("remit.worker")

MAX_UNFINISHED = 256  # claims whose receipts are still arriving; a dropped one is retried


class Verifiers:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._pages: dict[tuple[object, ...], list[ReceiptCopy]] = {}

    async def serve(
        self, declared: TaskFunction, order: TaskOrder, dossier: Dossier
    ) -> Intent | None:
        claim = (order.session, order.agent, order.task, dossier.claim)
        receipts = self._pages.pop((*claim, dossier.start), None) if dossier.start else []
        if receipts is None:
            return None  # another worker has the pages before this one
        receipts += dossier.receipts
        if dossier.rest is None:
            return await self._verify(declared, order, dossier, receipts)
        if len(self._pages) >= MAX_UNFINISHED:
            del self._pages[next(iter(self._pages))]
        self._pages[*claim, dossier.rest] = receipts
        return TurnPage(order.agent, order.task, dossier.claim, dossier.rest)

    async def _verify(
        self,
        declared: TaskFunction,
        order: TaskOrder,
        dossier: Dossier,
        receipts: list[ReceiptCopy],
    ) -> ReportVerdict | None:
        vault, key_id = self._vault.remembering(), order.key_id
        outcome: Literal["passed", "failed", "unknown"]
        try:
            claim = await vault.waiting(self._opened, vault, order, dossier, receipts)
            async with asyncio.timeout(declared.timeout_ms / 1000):
                with own_threads(declared.function):
                    verdict = await declared.function(claim)
            if not isinstance(verdict, Verdict):
                raise RemitError(f"it returned {type(verdict).__name__}, not a remit.Verdict")
            outcome = "passed" if verdict else "failed"
            reasons = await vault.awrap_redacted(list(verdict.reasons), key_id)
            evidence = await vault.awrap_redacted(jsonable(verdict.evidence), key_id, by_name=False)
        except (Exception, SystemExit) as error:
            if is_unreadable(error):  # no fault of the verifier's, and its timer orders it again
                log.warning("The verifier %s waits: %s", declared.name, error)
                return None
            log.warning("The verifier %s raised %s", declared.name, type(error).__name__)
            outcome, evidence = "unknown", None
            reasons = await wrapped_error(error, vault, key_id)
        return ReportVerdict(order.agent, order.task, dossier.claim, outcome, reasons, evidence)

    def _opened(
        self, vault: Vault, order: TaskOrder, dossier: Dossier, copies: list[ReceiptCopy]
    ) -> Claim:
        read = vault.open
        receipts = (
            Receipt(
                key=copy.key,
                step=copy.step,
                tool=copy.tool,
                safety=copy.safety,
                args=read(copy.args),
                result=read(copy.result),
                undone=copy.undone,
            )
            for copy in reversed(copies)
        )
        return Claim(
            session=order.session,
            agent=order.agent,
            task=order.task,
            parent=dossier.parent,
            summary=read(dossier.summary),
            receipts=tuple(receipts),
            state=read(dossier.state),
            previous_state=read(dossier.previous_state),
        )


async def wrapped_error(error: BaseException, vault: Vault, key_id: str | None) -> Payload:
    text, kinds = loggable(f"{type(error).__name__}: {error}".removesuffix(": "))
    return replace(await vault.awrap(text, key_id), redactions=kinds)
