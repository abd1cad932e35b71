"""What is fuzzed. Each target may return, or raise a refusal that has a name, and nothing else."""

from contextlib import suppress

from msgspec.structs import replace

from remit.insight.audit.bundle import Bundle, Proven, make_bundle, read_bundle, verify_bundle
from remit.insight.audit.faults import Flaw
from remit.kernel.partition.intake import intent_of
from remit.kernel.partition.merkle import leaf_hash
from remit.schemas.codec import decode, encode, events_of, unpack
from remit.schemas.envelopes import Command, ControlRecord, Decision
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.model import Change, Model
from remit.storage.vault import Vault
from tests.audit.logs import HOME, KEY, SESSION, seal

NAMED = {*Refusal, *Flaw}


def record(data):
    match decode(data, Model):
        case Decision() as decision:
            events_of(decision)
        case Command() as command:
            intent_of(command)
        case ControlRecord(message=message):
            unpack(message, Change)


def bundle(data):
    _judge(read_bundle(data))


def sealed(data):
    """No mutation gets past a proof, so this seals it afresh to reach the checks behind."""
    session, partition = SESSION, HOME
    with suppress(RefusalError):
        decision = decode(data, Decision)
        session, partition = decision.session, abs(decision.partition)
    own = KEY.seal(partition, 1, leaf_hash(data), 0)
    _judge(Bundle("remit.bundle/1", session, 1, own, (Proven(data, ()),), {}))


def _judge(bundle):
    assert {fault.code for fault in verify_bundle(bundle, [KEY.public]).faults} <= NAMED


def attempt(target, data):
    try:
        TARGETS[target](data)
    except RefusalError as why:
        assert why.code in NAMED


def seeds(target, log):
    if target == "bundle":
        starts = (log.home[:size] for size in range(1, 16))
        return [make_bundle(SESSION, each, seal(HOME, each), Vault(log.blobs)) for each in starts]
    if target == "sealed":  # each as a session's first decision, with the events that led to it
        first, events, found = {"index": 0, "sequence": 1, "previous_hash": bytes(32)}, (), []
        for decision in (each for each in log.decisions if each.session == SESSION):
            events += decision.events
            found.append(encode(replace(decision, events=events, **first)))
        return found
    bodies = [message.body for decision in log.decisions for message in decision.events]
    return [each.value for each in (*log.home, *log.control, *log.commands)] + bodies


TARGETS = {"record": record, "bundle": bundle, "sealed": sealed}
