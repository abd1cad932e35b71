"""What a person's passkey signed, checked with nothing but their public key and the log."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from remit.insight.audit.bundle import Bundle
from remit.insight.audit.faults import Fault, Report
from remit.insight.audit.sources import Source
from remit.policy.control.passkeys import require_signed
from remit.schemas.codec import decode, events_of
from remit.schemas.edits import EditRefused
from remit.schemas.envelopes import Decision, Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.hashing import Json, parse
from remit.schemas.operations import Edited, Proposed
from remit.schemas.passkeys import Passkey, PasskeySigned, salted
from remit.schemas.upcasts import Upcast
from remit.storage.vault import Vault

NOT_SHOWN = (
    "What was displayed when a passkey signed: a device signs a digest, and does not show it."
)
_UNREAD = "The arguments of a signed approval that are encrypted for a subject, erased or missing."

Open = Callable[[Payload], bytes]


@dataclass(frozen=True, slots=True)
class SignedApproval:
    """`by` and `at_ms` are the log's word. The rest is the passkey's own."""

    passkey: str
    by: str
    at_ms: int
    session: str
    key: str
    tool: str
    args_digest: str
    args: Json | None
    """Those that the digest is of. None if they or their salt cannot be read."""
    changed_later: bool = False


def signed_in_bundle(
    bundle: Bundle, passkeys: Sequence[Passkey], report: Report
) -> list[SignedApproval]:
    def opened(payload: Payload) -> bytes:
        require(payload.key_id is None, Refusal.PAYLOAD_ERASED)  # a bundle holds no erasure key
        return payload.inline or bundle.blobs[payload.digest.hex()]

    decisions = (decode(it.decision, Decision) for it in bundle.decisions)
    return _signed(decisions, passkeys, opened, report)


def signed_in_log(
    source: Source, passkeys: Sequence[Passkey], report: Report
) -> list[SignedApproval]:
    """It reads the log twice, so that it need only remember the sessions that have a signature."""

    def decisions() -> Iterator[Decision]:
        name = PasskeySigned.stored_as.encode()
        for number in range(source.partitions):
            sessions = {it.key for it in source.records("events", number) if name in it.value}
            for record in source.records("events", number) if sessions else ():
                if record.key in sessions:
                    yield decode(record.value, Decision)

    def opened(payload: Payload) -> bytes:
        if source.blobs:
            return Vault(source.blobs).with_tokens(payload)
        require(payload.inline and payload.key_id is None, Refusal.PAYLOAD_MISSING)
        return payload.inline or b""

    return _signed(decisions(), passkeys, opened, report)


def _signed(
    decisions: Iterable[Decision], passkeys: Sequence[Passkey], opened: Open, report: Report
) -> list[SignedApproval]:
    by_id, args = {it.id: it for it in passkeys}, dict[str, Payload]()
    found: list[tuple[SignedApproval, Payload]] = []
    for decision in decisions:
        for event in events_of(decision):
            if isinstance(event, Proposed | Edited | EditRefused | Upcast):
                args[event.key] = event.args
            elif isinstance(event, PasskeySigned) and event.passkey in by_id:
                try:
                    require(event.key in args, Refusal.BAD_PASSKEY, "it is for no proposed call")
                    require_signed(by_id[event.passkey], event.assertion, event.challenge)
                    value = _arguments(event, args[event.key], opened)
                except RefusalError as why:
                    place, said = (decision.partition, decision.index), f"passkey {event.passkey}"
                    detail = f"{said}: {why.detail}"
                    report.faults.append(Fault(why.code, detail, *place, session=decision.session))
                    continue
                about = event.by, decision.now_ms, decision.session, event.key, event.tool
                it = SignedApproval(event.passkey, *about, event.args_digest.hex(), value)
                found.append((it, args[event.key]))
    report.cannot(NOT_SHOWN)
    if any(it.args is None for it, _ in found):
        report.cannot(_UNREAD)
    return [replace(it, changed_later=args[it.key].digest != then.digest) for it, then in found]


def _arguments(event: PasskeySigned, args: Payload, opened: Open) -> Json | None:
    try:
        salt, text = parse(opened(event.salt)), opened(args)
    except RefusalError:
        return None
    is_signed = isinstance(salt, str) and salted(salt, text) == event.args_digest
    require(is_signed, Refusal.BAD_PASSKEY, "it signed other arguments than those in the log")
    return parse(text)
