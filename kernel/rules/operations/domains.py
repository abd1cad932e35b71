"""Running an app's domain tool, in the decision that permits it. No worker is involved."""

from remit.kernel.app_events import AppEvent
from remit.kernel.drafting.draft import Draft
from remit.kernel.folds.domains import DomainState
from remit.kernel.rules.operations import endings
from remit.kernel.state.rows import Op
from remit.kernel.tools import Refused
from remit.schemas.domains import DomainAdvanced
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.operations import Failed, Proposed

EXPECTED = "expected_sequence"


def respelt(draft: Draft, op: Op) -> Payload | None:
    """The arguments as the tool reads them, if that is another value than they now have."""
    if (runner := draft.rules.domain_tools.get(op.tool_version)) is None:
        return None
    args = runner.respelt(draft.opened.value(op.args))
    return None if args is None else draft.wrap(args)


def run(draft: Draft, op: Op) -> None:
    try:
        _run(draft, op)
    except Refused as no:
        endings.end(draft, op, Failed(op.key, draft.wrap(str(no)[:2000])))
    except RefusalError as why:
        # A refused proposal leaves no trace, so its step can be sent again once the cause is
        # mended. An operation that has waited for a human or a limit exists, and must end.
        if any(isinstance(event, Proposed) and event.key == op.key for event in draft.events):
            raise
        endings.end(draft, op, Failed(op.key, draft.say(str(why))))


def _run(draft: Draft, op: Op) -> None:
    runner, app = draft.rules.domain_tools.get(op.tool_version), draft.control.applied
    if runner is None or app is None:
        raise RefusalError(
            Refusal.HANDLER_MISSING,
            f"this decider lacks version {op.tool_version} of {op.tool}; run the applied app",
        )
    domain, args = draft.tool(op).spec.domain or "", draft.opened.value(op.args)
    row = draft.session.find(DomainState, domain)
    sequence = row.sequence if row else 0
    require(
        args.get(EXPECTED) in (None, sequence),
        Refusal.WRONG_SEQUENCE,
        f"{domain} is at sequence {sequence}; read it again",
    )
    stored = (row.version, draft.opened.value(row.state)) if row else None
    handled = runner.run_on(stored, sequence, args)
    for name, version, data in handled.events:
        draft.emit(AppEvent(f"{app.app}.{name}", version, draft.wrap(data)))
    if handled.events:
        draft.emit(
            DomainAdvanced(
                key=op.key,
                domain=domain,
                sequence=sequence + len(handled.events),
                state=draft.wrap(handled.state),
                state_version=handled.state_version,
            )
        )
    endings.succeed(draft, op, 1, draft.wrap(handled.result), None, "kernel")
