"""One concrete call, and what the real kernel makes of it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from remit.kernel.drafting.opened import Opened
from remit.kernel.folds.forecasts import LatestForecast
from remit.kernel.rules.operations import amounts, policy_requests
from remit.kernel.state.past_rows import Consultation
from remit.kernel.state.rows import Approval, Op
from remit.kernel.state.session import Head, Session, Stamp
from remit.policy.cedar.policy import Judgement, Question
from remit.policy.contracts.cedar_types import Misfit
from remit.policy.contracts.normal_form import number_in
from remit.policy.control.grants import Grant
from remit.policy.control.state import Control
from remit.schemas.control import Granted
from remit.schemas.envelopes import Payload
from remit.schemas.errors import RefusalError
from remit.schemas.forecasts import CallForecast
from remit.schemas.hashing import Json, canonical
from remit.schemas.past import Figures, PastSpec, Stake
from remit.schemas.payloads import wrap


@dataclass(frozen=True, kw_only=True)
class Example:
    """A call, in circumstances that matter to it."""

    tool: str
    args: dict[str, Json]
    actor: str = "agent:any"
    session: str = "any"
    facts: dict[str, Json] = field(default_factory=dict)
    notes: dict[str, Json] = field(default_factory=dict)
    past: dict[str, Figures] = field(default_factory=dict)
    unknown_pasts: tuple[str, ...] = ()
    approvals: tuple[str, ...] = ()
    now_ms: int | None = None
    spent: int = 0
    repeats: int = 0
    untrusted: bool = False
    edited: bool = False
    org: str = ""
    user: str = ""
    user_verified: bool = False
    approved_without_passkey: bool = False
    forecast: CallForecast | None = None
    rule: str = ""  # the one that the kernel named in its judgement


class _Opened(Opened):
    def __init__(self) -> None:
        super().__init__(b"")
        self._texts: dict[bytes, bytes] = {}

    def keep(self, value: Json) -> Payload:
        payload = wrap(text := canonical(value))
        self._texts[payload.digest] = text
        return payload

    def plain(self, payload: Payload) -> bytes:
        return self._texts[payload.digest]


class Replay:
    """The rows that the call would have in a session, for the kernel's own rules to judge."""

    def __init__(self, call: Example, control: Control) -> None:
        self._call, self._tool = call, control.manifest.tools[call.tool]
        self._opened = opened = _Opened()
        spec, key_id = self._tool.spec, f"{call.actor}:1"
        approver = "human:any" if call.approved_without_passkey else ""
        self._op = Op(
            key="example",
            agent=call.actor.partition(":")[2],
            task="example",
            name="example",
            tool=spec.name,
            tool_version=spec.version,
            safety=spec.safety,
            proposer=call.actor,
            grant=key_id,
            on_behalf_of=f"human:{call.user}" if call.user else None,
            verified_by=key_id if call.user_verified else None,
            args=opened.keep(call.args),
            fingerprint=b"",
            facts=opened.keep(call.facts),
            is_edited=call.edited,
            repeats=call.repeats,
            approvals=tuple(Approval(role, approver, "") for role in call.approvals),
        )
        kept = {
            name: replace(it, since_ms=None if name in call.unknown_pasts else 0)
            for name, it in control.pasts.kept.items()
        }
        grants = {key_id: Grant(Granted(key_id=key_id, org=call.org))}
        pasts = replace(control.pasts, kept=kept)
        self._control = replace(control, grants=grants, revoked=frozenset(), pasts=pasts)
        self._session = session = Session(call.session)
        session.stamp = Stamp(call.now_ms or 0)
        session.put(Head(notes=opened.keep(call.notes), spent=call.spent, untrusted=call.untrusted))
        session.put(LatestForecast(key="example", forecast=call.forecast))
        session.put(Consultation(key="example", readings=tuple(map(self._reading, spec.past))))

    def _reading(self, past: PastSpec) -> tuple[Stake, Figures]:
        call, amount = self._call, "0"
        if past.sum and call.tool in past.of:
            amount = str(number_in(self._tool.field(past.sum, call.args, call.facts)) or 0)
        session = self._control.pasts.kept[past.name].prefix
        stake = Stake(session=session, name=past.name, within_ms=past.within_ms, amount=amount)
        return stake, call.past.get(past.name, Figures())

    def question(self) -> Question:
        return policy_requests.question(self._session, self._op, self._control, self._opened)

    def judgement(self) -> Judgement:
        """Each limit is taken to be unused so far."""
        tool, op, control, opened = self._tool, self._op, self._control, self._opened
        tool.check(self._call.args)
        judgement = policy_requests.judgement_of(control.policy, self._session, op, control, opened)
        for limit in tool.spec.limits if judgement.effect == "go" else ():
            try:
                if amounts.share_of(limit, tool, op, opened) > limit.maximum:
                    return Judgement("deny", f"limit:{limit.name}")
            except Misfit:
                return Judgement("deny", "invalid-amount")
        return judgement


def judged(call: Example, control: Control) -> Judgement:
    """A call that is refused before policy is asked is denied by no rule."""
    with suppress(RefusalError, Misfit):
        return Replay(call, control).judgement()
    return Judgement("deny", "")
