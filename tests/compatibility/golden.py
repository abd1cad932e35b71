"""A release's golden log: keeping it, and replaying it to what users can observe."""

import base64
import hashlib
import json

from remit.kernel.memory import MemoryLog
from remit.projections.checks import Folded
from remit.projections.known import INBOX, OPERATIONS, SESSIONS
from remit.projections.opening import plain
from remit.projections.sessions import SessionRecord
from remit.schemas.codec import decode, events_of, unpack
from remit.schemas.envelopes import Decision, Payload, Record
from remit.schemas.erasure import Erased
from remit.schemas.errors import RefusalError
from remit.schemas.intents import Propose
from remit.schemas.model import Event
from remit.schemas.operations import Proposed
from remit.schemas.tasks import Journalled, Recall, RunStarted, StartRun
from remit.schemas.vault import key_name, tombstone
from remit.streams.link import Link
from remit.streams.settings import Settings
from tests.outage import mark_store

_BYTES = ("key", "value", "signature")


def stored_form(runtime):
    """The topics and blobs of a runtime in memory, as JSON. Its secret guards nothing else."""

    def topic(records):
        return [r._asdict() | {name: _text(getattr(r, name)) for name in _BYTES} for r in records]

    client, log = runtime.client, runtime._log
    blobs = client.vault.blobs
    return {
        "throwaway_root_secret": client.settings.root_secret.get_secret_value(),
        "control": topic(log.control_records),
        "events": [topic(partition) for partition in log.events],
        "blobs": {name: _text(blobs.read(name)) for name in blobs.names()},
    }


def _text(data):
    return base64.b64encode(data).decode()


def records_of(topic):
    return [Record(**r | {name: base64.b64decode(r[name]) for name in _BYTES}) for r in topic]


async def observations(stored, folder):
    """Replay the log on this code, with none of the app's, and say what a user would see."""
    secret, partitions = stored["throwaway_root_secret"], [*map(records_of, stored["events"])]
    settings = Settings(namespace="remit", root_secret=secret, blobs=str(folder))
    vault, keyring = settings.vault(), settings.keyring()
    mark_store(folder, "remit")
    for name, text in stored["blobs"].items():
        vault.blobs.write(name, base64.b64decode(text))
    decisions = [decode(record.value, Decision) for each in partitions for record in each]
    # The story of 0.1.0 deleted a key by hand, without the tombstone that `remit erase` leaves.
    for event in (event for decision in decisions for event in events_of(decision)):
        if isinstance(event, Erased):
            vault.blobs.write(tombstone(key_name(event.key_id)), b"")
    now_ms = max(decision.now_ms for decision in decisions)

    log = MemoryLog(keyring, vault, lambda: now_ms, len(partitions))
    for record in records_of(stored["control"]):
        log.control_records.append(record)
        log.control = log.control.after(record, keyring)
    for number, records in enumerate(partitions):
        log.events[number] = list(records)
        offsets = [d.command_offset or 0 for d in decisions if d.partition == number]
        log.commands[number] = [None] * (max(offsets) + 1)  # answered, so never read again
    log.restart()

    def rows(view):
        folded = (Folded(view, [records]).rows for records in partitions)
        return {key: view.load(row) for each in folded for key, row in sorted(each.items())}

    control = log.control
    seen = {
        "subscribers": [_as_subscribed(decision) for decision in decisions],
        "operations": list(rows(OPERATIONS).values()),
        "sessions": [row for row in rows(SESSIONS).values() if isinstance(row, SessionRecord)],
        "inbox": [[key, row.kind] for key, row in rows(INBOX).items() if hasattr(row, "kind")],
        "rules": {
            "policy": control.policy.version,
            "tools": [tool.spec for tool in control.manifest.tools.values()],
            "grants": [grant.terms for grant in control.live_grants(now_ms)],
            "halts": list(control.halts.values()),
            "void": list(control.voids),
        },
        "resumed runs": await _resumed(Link(log, lambda: now_ms), keyring, decisions),
    }
    return plain(seen, vault)


def _as_subscribed(decision):
    events = [
        {
            each.type: unpack(each, Event)
            if each.type[:6] == "remit."
            else decode(each.body, Payload)
        }
        for each in decision.events
    ]
    return [decision.session, decision.sequence, decision.actor, decision.refusal, events]


async def _resumed(link, keyring, decisions):
    """What agents are told when, after an upgrade, they start each task and repeat each step."""
    answers, runs = [], {}
    for decision in decisions:
        for event in events_of(decision):
            task = decision.session, getattr(event, "agent", ""), getattr(event, "task", "")
            match event:
                case RunStarted(parent=None) if task not in runs:
                    intent = StartRun(event.task)
                case Proposed(undoes=None) if task in runs and event.proposer == decision.actor:
                    intent = Propose(event.task, runs[task], event.name, event.tool, event.args)
                case Journalled() if task in runs:
                    intent = Recall(event.task, runs[task], event.name)
                case _:
                    continue
            try:
                answer = await link.ask(keyring.key(decision.grant), decision.session, intent)
            except RefusalError as why:
                answers.append(why.code)
                continue
            if started := answer.find(RunStarted):
                runs[task] = started.run
            told = (each for each in answer.events if type(each).__name__ in _TOLD)
            answers.append([{type(each).__name__: each} for each in told])
    return answers


_TOLD = ("RunStarted", "Skipped", "Recalled")


def digests(seen, recorded=None):
    """A digest of each observation, over the fields that it had when it was recorded.

    A later release may add fields. It may not drop one, or change what one holds.
    """
    found = {}
    for name, observation in seen.items():
        leaves = list(_leaves(observation, "", ()))
        fields = set(recorded[name]["fields"] if recorded else (leaf[0] for leaf in leaves))
        kept = json.dumps(sorted(json.dumps(leaf) for leaf in leaves if leaf[0] in fields))
        found[name] = {
            "sha256": hashlib.sha256(kept.encode()).hexdigest(),
            "fields": sorted(fields),
        }
    return found


def _leaves(value, field, positions):
    if isinstance(value, dict) and value:
        for name, each in value.items():
            yield from _leaves(each, f"{field}.{name}", positions)
    elif isinstance(value, list) and value:
        for number, each in enumerate(value):
            yield from _leaves(each, f"{field}[]", (*positions, number))
    else:
        yield field, positions, value
