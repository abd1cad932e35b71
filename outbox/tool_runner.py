"""Running a tool's functions for an order, and sorting whatever happens into a report."""

import asyncio
import logging
import math
from functools import partial
from typing import Any, Literal, NamedTuple

from remit.apps.operation import InDoubt, Operation, Retry
from remit.apps.settlements import Bounce, Confirm
from remit.apps.signatures import Callback, Respelt, jsonable
from remit.apps.tools import Tool
from remit.kernel.partition.ports import Clock
from remit.kernel.timing import DELIVERY_MS, MAX_RETRY_AFTER_MS
from remit.kernel.tools import Refused
from remit.outbox.settlements import report_of
from remit.outbox.threads import own_threads
from remit.outbox.tool_secrets import ToolSecrets
from remit.schemas.codec import unpack
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.hashing import Json, canonical
from remit.schemas.intents import Report, ReportFacts, ReportProbe
from remit.schemas.orders import Hint, Lease, Poll, Probe, ToolOrder
from remit.schemas.payloads import UNRECORDED, wrap
from remit.schemas.settlements import PollBrief, ReportSettlement
from remit.storage.blobs import BlobStoreUnavailable
from remit.storage.vault import Vault, is_unreadable, outlasting
from remit.streams.instrumentation import meter, tracing

log = logging.getLogger("remit.worker")

_HANDED_BACK_KEPT = 1000


class Ended(NamedTuple):
    outcome: Literal["done", "refused", "retry", "unsent", "unknown"]
    value: Any
    notes: Json = None
    after_s: float = 0
    respelt: Payload | None = None


_TOO_LATE = Ended("unsent", "The order came too late to start.")
_UNREADABLE = Ended("unsent", "The worker could not read its arguments from the blob store.")
_RESPELT = "The tool reads its arguments as another value than the one that was judged."


async def _no_facts(**_: Any) -> Json:
    """For a tool that is asked only how it reads its arguments."""
    return {}


def _allowed_ms(order: ToolOrder) -> int:
    """The time-out that is applied, which during a deployment is not the one in this code."""
    return order.deadline_ms - order.issued_ms - DELIVERY_MS


class Attempted(NamedTuple):
    """An attempt whose report is yet to be wrapped."""

    order: ToolOrder
    ended: Ended
    secrecy: ToolSecrets

    @property
    def outcome(self) -> str:
        return self.ended.outcome


class Unprepared(Exception):
    """The blob store did not give what the order needs, so none of the tool's code has run."""


class Runner:
    def __init__(self, tool: Tool[..., Any], vault: Vault, clock: Clock) -> None:
        self.tool, self.spec = tool, tool.spec()
        self._clock, self._wait_s = clock, vault.wait_s  # it waits only to wrap
        self._secrets = ToolSecrets(tool, self.spec, vault.without_waiting())
        self._fact_finder = tool.fact_finder or Callback(_no_facts)
        self._handed_back: dict[str, ToolOrder] = {}  # leases that it could not read, by key

    def spare_ms(self, order: ToolOrder) -> float:
        """How long it can wait. Work that starts with under half its time left ends in doubt."""
        return order.deadline_ms - self._clock() - _allowed_ms(order) / 2

    def is_too_late(self, order: ToolOrder) -> bool:
        return self.spare_ms(order) < 0

    async def require_readable(self, hint: Hint) -> None:
        """What was handed back gets no new lease until it can be read."""
        if lease := self._handed_back.get(hint.key):
            try:
                await self._prepare(lease, self._secrets.for_one(lease))
            except Exception as error:
                if is_unreadable(error):
                    raise Unprepared(error) from error
            self._handed_back.pop(hint.key, None)

    async def attempt(self, order: ToolOrder) -> Attempted:
        began_ms = self._clock() if meter.installed else 0
        secrecy = self._secrets.for_one(order)
        try:
            ended = await self._traced("attempt", self.tool.run, order, secrecy)
        except Unprepared as why:
            if not isinstance(order, Lease):  # only a lease must be answered; reads have a timer
                raise
            log.warning("%s (%s) is handed back: %s", self.spec.name, order.key[:8], why)
            if len(self._handed_back) >= _HANDED_BACK_KEPT:
                del self._handed_back[next(iter(self._handed_back))]
            self._handed_back[order.key], ended = order, _UNREADABLE
        if began_ms and meter.installed:
            took_s = (self._clock() - began_ms) / 1000
            meter.installed.attempted(self.spec.name, ended.outcome, took_s)
        return Attempted(order, ended, secrecy)

    async def report(self, attempted: Attempted) -> Report:
        order, ended, secrecy = attempted
        after_ms = int(max(0, min(ended.after_s * 1000, MAX_RETRY_AFTER_MS)))
        value, notes = await self._wrapped(ended, order, secrecy)
        return Report(
            order.key, order.attempt, ended.outcome, value, notes, after_ms, ended.respelt
        )

    def hand_back(self, order: ToolOrder) -> Attempted:
        return Attempted(order, _TOO_LATE, self._secrets)

    async def probe(self, order: ToolOrder) -> ReportProbe:
        assert self.tool.prober
        secrecy = self._secrets.for_one(order)
        ended = await self._traced("probe", self.tool.prober, order, secrecy)
        outcome: Literal["found", "absent", "unknown"] = "found"
        if ended.outcome != "done":
            outcome = "unknown"
        elif ended.value is None or (ended.value is False and self.tool.run.returns is not bool):
            outcome, ended = "absent", Ended("done", "A probe found that it did not happen.")
        value, notes = await self._wrapped(ended, order, secrecy)
        return ReportProbe(order.key, order.attempt, order.issued_ms, outcome, value, notes)

    async def poll(self, order: Poll) -> ReportSettlement | None:
        """No news is not reported, and nor is a failure: the timer asks again."""
        if self.tool.poller is None:  # a release that is rolling out has added it
            return None
        secrecy = self._secrets.for_one(order)
        ended = await self._traced("poll", self.tool.poller, order, secrecy)
        said = ended.value
        if ended.outcome == "done" and isinstance(said, Confirm | Bounce) and said.key == order.key:
            known = await secrecy.known(order)
            return await report_of(said, "poll", (order.tool,), secrecy.answering(order), known)
        if ended.outcome != "done" or said is not None:
            why = (
                "it failed"
                if ended.outcome != "done"
                else "it must return Confirm(op.key), Bounce(op.key) or None"
            )
            log.warning("The poll of %s (%s) told nothing: %s", order.tool, order.key[:8], why)
        return None

    async def facts(self, order: ToolOrder) -> ReportFacts:
        secrecy = self._secrets.for_one(order)
        ended = await self._traced("facts", self._fact_finder, order, secrecy)
        if ended.outcome == "done":
            try:
                value = await secrecy.facts(self.tool.facts_as_json(ended.value), order)
                return ReportFacts(order.key, order.attempt, "done", value)
            except Refused as why:
                ended = Ended("refused", str(why))
            except Exception as error:  # unlike a receipt, facts are worthless without their value
                if is_unreadable(error):
                    raise Unprepared(error) from error
                ended = Ended("unknown", _unstorable(ended.value, error))
        value, _ = await self._wrapped(ended, order, secrecy)
        if ended.outcome == "refused" or ended.respelt:
            return ReportFacts(order.key, order.attempt, "refused", value, ended.respelt)
        return ReportFacts(order.key, order.attempt, "unknown", value)

    async def _traced(
        self, verb: str, callback: Callback, order: ToolOrder, secrecy: ToolSecrets
    ) -> Ended:
        if not (order.correlation or tracing.is_on()):
            return await self._call(callback, order, secrecy)
        about: dict[str, Any] = {"operation": order.key, "attempt": order.attempt}
        with (
            tracing.continuing(order.correlation),
            tracing.span(verb, self.spec.name, "CONSUMER", **about) as conclude,
        ):
            ended = await self._call(callback, order, secrecy)
            conclude(ended.outcome, ended.outcome != "done")
            return ended

    async def _call(self, callback: Callback, order: ToolOrder, secrecy: ToolSecrets) -> Ended:
        try:
            try:
                op, args = await self._prepare(order, secrecy)
            except Respelt as read:
                respelt = await secrecy.respelt(read.args_as_read, order)
                return Ended("unsent", _RESPELT, respelt=respelt)
        except Refused as why:
            return Ended("refused", str(why))
        except Exception as error:
            if is_unreadable(error):
                raise Unprepared(error) from error
            if isinstance(error, RefusalError) and error.code == Refusal.PAYLOAD_ERASED:
                return Ended("refused", "Its subject has been erased.")
            return Ended("retry", f"Its arguments could not be opened: {error}")

        if self.is_too_late(order):
            return _TOO_LATE
        timeout_ms = min(_allowed_ms(order), order.deadline_ms - self._clock())
        try:
            async with asyncio.timeout(timeout_ms / 1000) as limit:
                with own_threads(callback):
                    return Ended("done", await callback(op, args), op.notes.changes)
        except Refused as why:
            return Ended("refused", str(why))
        except Retry as why:
            return Ended("retry", str(why), after_s=why.after)
        except InDoubt as why:
            return Ended("unknown", str(why), after_s=why.after)
        except (Exception, SystemExit) as error:
            if limit.expired():
                return Ended("unknown", f"It timed out after {timeout_ms / 1000:g} s.")
            # The text goes on the receipt, where it can be erased. A log file cannot be.
            log.warning("%s (%s) raised %s", callback.name, order.key[:8], type(error).__name__)
            return Ended("unknown", f"{type(error).__name__}: {error}")

    async def _prepare(
        self, order: ToolOrder, secrecy: ToolSecrets
    ) -> tuple[Operation, dict[str, Any]]:
        accepted = unpack(order.brief, PollBrief).result if isinstance(order, Poll) else None
        op = Operation(
            key=order.key,
            attempt=order.attempt,
            session=order.session,
            agent=order.agent,
            task=order.task,
            name=order.name,
            facts=await secrecy.vault.aopen(order.facts) if self.tool.fact_finder else None,
            is_resend=self._is_resend(order),
            accepted_result=await secrecy.vault.aopen(accepted),
            undoes=order.undoes,
            undone_result=await secrecy.vault.aopen(order.undone_result),
        )
        data = await secrecy.arguments(order)
        # A probe looks for what an attempt has sent, however that was judged.
        return op, self.tool.arguments.load(data, as_judged=not isinstance(order, Probe | Poll))

    def _is_resend(self, order: ToolOrder) -> bool:
        """Only an idempotent tool is run while an earlier attempt is in doubt."""
        if not isinstance(order, Lease) or self.spec.receiver != "idempotent":
            return False
        return order.attempt > 1 and not order.starts_afresh

    async def _wrapped(
        self, ended: Ended, order: ToolOrder, secrecy: ToolSecrets
    ) -> tuple[Payload, Payload | None]:
        """Never raises: an effect gets its receipt even if its result cannot be kept.

        A result waits for the blob store for a while. Notes wait for as long as it takes, since
        one might forbid the next call.
        """
        value, notes = ended.value, None
        if ended is _UNREADABLE:
            return wrap(canonical(value)), None
        wait_s = 0 if ended is _TOO_LATE else self._wait_s
        try:
            if ended.outcome != "done":
                return await outlasting(wait_s, partial(secrecy.reason, value, order)), None
            if ended.notes:
                wrap_notes = partial(secrecy.vault.awrap, ended.notes, order.key_id)
                notes = await outlasting(math.inf, wrap_notes)
            return await outlasting(wait_s, partial(secrecy.result, jsonable(value), order)), notes
        except Exception as error:
            why = _unstorable(value, error)
            log.warning("%s (%s): %s", self.spec.name, order.key[:8], why)
            return wrap(canonical({UNRECORDED: why} if ended.outcome == "done" else why)), notes


def _unstorable(value: object, error: Exception) -> str:
    if isinstance(error, BlobStoreUnavailable):
        return f"a {type(value).__name__} could not be stored: the blob store stayed away"
    cause = error.detail if isinstance(error, RefusalError) else type(error).__name__
    return f"a {type(value).__name__} could not be stored: {cause}"
