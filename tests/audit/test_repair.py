"""The way back for a ledger that release 469d5d5 marked, which `marked/record.py` recorded."""

import asyncio
import secrets
import shlex
import shutil
import time

import pytest
from msgspec.structs import replace
from pydantic import SecretStr

import remit
from remit.infra.startup_checks import prove
from remit.insight.audit import repairing, restoring
from remit.insight.audit.export_folder import Export
from remit.insight.audit.missigned import survey_marks
from remit.insight.audit.splitting import Split
from remit.insight.audit.verifying import Trust, verify
from remit.insight.history.feeds import KafkaFeed
from remit.insight.history.following import History
from remit.kernel.partition.ledger import BrokenLedger
from remit.policy.control.state import Control
from remit.projections.engine.rebuild import rebuild
from remit.projections.queries.views import Views
from remit.schemas import limits, payloads
from remit.schemas import operations as e
from remit.schemas.codec import decode, encode, events_of, pack
from remit.schemas.control import Granted
from remit.schemas.envelopes import Decision, Record
from remit.schemas.keys import Keyring, Purpose
from remit.schemas.partitions import Snoozed
from remit.schemas.sending import signed_change
from remit.streams import log
from remit.streams.kafka import clients, topics
from remit.streams.settings import Settings
from tests.audit.marked.kiosk import kiosk
from tests.audit.marked.record import EXPORT, NAMESPACE, SECRET
from tests.audit.test_pages import examples
from tests.audit.verbs import cli
from tests.cluster import eventually, fresh_settings, serving

MARKS = 20
TRUE, STRANGER = Keyring(SECRET, NAMESPACE), Keyring("a stranger's", NAMESPACE)
OFFLINE = Settings(namespace=NAMESPACE, root_secret=SECRET, dev=True)
LATER_MS = Export(EXPORT).manifest.at_ms + 1_000


def decisions(source, partition):
    return [decode(each.value, Decision) for each in source.records("events", partition)]


def first(kind, session):
    found = (each for n in (0, 1) for each in decisions(Export(EXPORT), n))
    events = (event for each in found if each.session == session for event in events_of(each))
    return next(event for event in events if isinstance(event, kind))


class Forged(Export):
    """The marked ledger, and then one more decision by somebody who can write to the topic."""

    def __init__(self, session, *events, **fields):
        super().__init__(EXPORT)
        last = [it for n in (0, 1) for it in decisions(self, n) if it.session == session][-1]
        end = decisions(self, last.partition)[-1]
        usual = {"actor": "system:decider", "grant": "system:decider:1", "command_offset": None}
        usual |= {"index": end.index + 1, "sequence": last.sequence + 1, "now_ms": end.now_ms}
        self.forged = replace(last, events=tuple(map(pack, events)), **usual | fields)

    def records(self, topic, partition):
        yield from super().records(topic, partition)
        forged = getattr(self, "forged", None)
        if forged and (topic, partition) == ("events", forged.partition):
            signature = STRANGER.decider.sign(Purpose.DECISION, NAMESPACE, encode(forged))
            yield Record(partition, forged.session.encode(), encode(forged), signature, 999)


def pardoned(source, settings=OFFLINE):
    survey = survey_marks(source, TRUE, LATER_MS)
    return repairing.pardon_records(survey, (), settings.keyring(), "human:ada", "a typo", LATER_MS)


def forgeries():
    unpaid, nothing = first(e.Proposed, "approved").key, payloads.wrap(b"null")
    paid, waiting = (first(limits.ReservationRequested, name) for name in ("paid", "reserving"))
    hold = paid.holds[0]
    grant = {"attempt": 1, "claim": "c", "worker": "w", "granted_ms": 0, "deadline_ms": 0}
    receipt = {"tool": "pay", "attempt": 1, "result": nothing, "evidence": "report"}
    return {
        "an approval": Forged("approved", e.Approved(unpaid, "supervisor", "human:admin")),
        "a permit": Forged("reserving", e.Authorised(waiting.key, "small", 0)),
        "a grant": Forged("approved", e.AttemptGranted(key=unpaid, due_ms=0, **grant)),
        "a receipt": Forged("approved", e.Executed(key=unpaid, **receipt)),
        "a human's word": Forged("pending", actor="human:admin", grant="human:admin:1"),
        "denying what was paid": Forged("paid", e.Denied(paid.key, "limit:x", None)),
        "expiring what was paid": Forged("paid", e.Expired(paid.key)),
        "giving up a used limit": Forged(
            "paid", limits.ReleaseRequested(paid.key, 1, (hold.session,), 0)
        ),
        "freeing a used limit": Forged(hold.session, limits.LimitReleased(paid.key, 1, "ever", 1)),
        "raising a limit": Forged(
            hold.session, limits.LimitReserved(waiting.key, 1, replace(hold, maximum=9), True, 2)
        ),
        "skipping a limit": Forged(
            "reserving", limits.ReservationConfirmed(waiting.key, waiting.holds[0].session)
        ),
        "a timer put off for ever": Forged("approved", Snoozed("Op", unpaid, "x", 2**60)),
        "an unknown operation": Forged("approved", e.Expired("0" * 32)),
        "a clock set forward": Forged("approved", now_ms=LATER_MS + 86_400_000),
        "commands passed over": Forged("approved", command_offset=10**6),
        "control yet to come": Forged("approved", control_offset=10**6),
    }


def test_all_that_the_release_wrote_under_the_wrong_secret_is_harmless():
    survey = survey_marks(Export(EXPORT), TRUE, LATER_MS)
    assert (len(survey.marks), survey.objections) == (MARKS, [])
    assert {"Denied in twice", "Expired in pending", "AssignmentDue in sweep"} < {*survey.effects}
    assert not survey_marks(Forged("approved"), TRUE, LATER_MS).objections  # the forgeries' frame


def test_a_forgery_among_the_marks_is_refused_by_name():
    for what, source in forgeries().items():
        objections = survey_marks(source, TRUE, LATER_MS).objections
        assert [(it.offset, it.session) for it in objections] == [(999, source.forged.session)], (
            what
        )


def test_a_pardon_covers_only_the_bytes_that_it_names_and_only_the_root_gives_one():
    archive, trust = Export(EXPORT), Trust(TRUE)
    assert not verify(repairing.Amended(archive, pardoned(archive)), trust).faults

    later = repairing.Amended(Forged("approved"), pardoned(archive))
    assert [(it.code, it.offset) for it in verify(later, trust).faults] == [("bad_signature", 999)]

    admin = TRUE.key("human:admin:1")
    for key in (admin, STRANGER.root):
        signed = [
            it._replace(signature=key.sign(Purpose.CONTROL, NAMESPACE, it.value))
            for it in pardoned(archive)
        ]
        assert len(verify(repairing.Amended(archive, signed), trust).faults) == 2


def test_a_pardon_changes_no_rule_so_deciders_of_both_releases_agree():
    archive, control = Export(EXPORT), Control()
    for record in repairing.Amended(archive, pardoned(archive)).records("control", 0):
        before, control = control, control.after(record, TRUE)
    assert (control.changed_at, control.has_switched) == (before.changed_at, False)


async def test_an_export_of_a_marked_ledger_is_repaired_offline_and_can_be_split(tmp_path):
    settings, mended = OFFLINE.model_copy(update={"home": tmp_path}), tmp_path / "mended"
    await cli(settings, "repair", EXPORT, "--accept", "a typo", "-o", mended)
    assert (await cli(settings, "verify", mended, "--json"))["repairs"][0]["decisions"] == MARKS
    assert not verify(Split(Export(mended), 4, TRUE), Trust(TRUE)).faults


async def test_a_repair_takes_an_admin(tmp_path):
    settings = OFFLINE.model_copy(update={"home": tmp_path, "dev": False})
    words = "repair", EXPORT, "--accept", "a typo", "-o", tmp_path / "mended"
    keys = {
        "REMIT_KEY": None,
        "role_not_granted": TRUE.key("agent:clerk:1").token,
        "bad_signature": STRANGER.key("human:admin:1").token,
    }
    for complaint, key in keys.items():
        assert complaint in await cli(settings, *words, code=1, REMIT_KEY=key)
    assert not (tmp_path / "mended").exists()


def remove_topics(settings):
    admin, names = clients.admin(settings), [settings.topic(name) for name in topics.CONFIG]
    for removed in admin.delete_topics(names).values():
        removed.result()
    while set(names) & set(admin.list_topics().topics):
        time.sleep(0.05)  # brokers learn of it a moment after the controller


@pytest.fixture
def marked(kafka, redis_url, tmp_path):
    """The ledger on Kafka as that release left it. Its signatures fix the namespace's name."""
    given = {"namespace": NAMESPACE, "root_secret": SECRET, "blobs": str(tmp_path / "blobs")}
    settings, archive = (
        fresh_settings(kafka, redis_url, tmp_path / "home", **given),
        Export(EXPORT),
    )
    shutil.copytree(EXPORT / "blobs", tmp_path / "blobs")
    restoring.restore_control(archive, settings)
    for number in range(archive.partitions):
        for topic in ("events", "commands"):
            restoring.write(settings, topic, number, archive.records(topic, number))
    junk = signed_change(Granted(key_id="human:eve:1"), -1, STRANGER.root, NAMESPACE, LATER_MS)
    restoring.write(settings, "control", 0, [junk])
    topics.create(settings)
    yield settings
    remove_topics(settings)


async def followed(client, count):
    sessions = []
    async with asyncio.timeout(30), client.subscribe() as events:
        async for received in events:
            sessions.append(received.session)
            if len(sessions) == count:
                break
    return sessions


def indexed(settings):
    """How many of its decisions the index behind what-if and precedents has, for one session."""
    history = History(settings.home / "history", KafkaFeed(settings), settings.vault(), TRUE)
    history.catch_up()
    with history.store() as store:
        return len(list(store.decisions("pending")))


async def test_after_a_repair_everything_works_and_verify_says_who_made_it(marked, tmp_path):
    app, backup = kiosk(paid := []), tmp_path / "backup"
    count = sum(len(decode(it.value, Decision).events) for it in log.everything(marked))
    that_typo = marked.model_copy(update={"root_secret": SecretStr(SECRET + "?")})
    assert [each.level for each in prove(that_typo, ["decider"])] == ["fail"]
    with pytest.raises(BrokenLedger):
        async with serving(app, marked, "decider"):
            await asyncio.sleep(1)
    assert "If a decider has run" in await cli(marked, "verify", code=1)
    for secret in (SECRET, None):
        words = "export", "--all", "-o", tmp_path / secrets.token_hex(4)
        assert "is no backup" in await cli(marked, *words, code=1, REMIT_ROOT_SECRET=secret)

    assert indexed(marked) == 2
    (mistaken,) = (await cli(marked, "repair", "--json"))["other_seal_keys"]
    own = marked.sealing_key().public
    await cli(marked, "repair", "--accept", "no", "--seal-key", own, code=1)
    await cli(marked, "verify", code=1)
    admin = {"REMIT_DEV": "false", "REMIT_KEY": TRUE.key("human:admin:1").token}
    for line in examples("repair.md", "sh")[0].splitlines():
        said = await cli(marked, *shlex.split(line, comments=True)[1:], **admin)
        print(f"$ {line}\n{said}")
    assert f"Pardoned {MARKS} decisions" in said
    await cli(marked, "verify", "--key", own, code=1)
    await cli(marked, "repair", "--accept", "its seals too", "--seal-key", mistaken, **admin)
    assert (await cli(marked, "repair", "--json"))["marks"] == 0
    assert indexed(marked) == 4

    async with remit.connect(marked) as client:
        assert "twice" in await followed(client, count)
        async with serving(app, marked, "decider", "outbox"):
            async with client.task("again", agent="clerk") as run:
                with pytest.raises(remit.Denied):
                    await run.step("only").call("settle", invoice="paid", cents=6)
            await eventually(lambda: 2 in paid)
    assert set(paid) <= {2, 4} and paid.count(2) == 1
    await asyncio.to_thread(rebuild, marked, app)
    async with Views(marked) as views:
        assert [op.status for op in (await views.operations("pending")).items] == ["expired"]

    await cli(marked, "export", "--all", "-o", backup, REMIT_ROOT_SECRET=None)
    await asyncio.to_thread(remove_topics, marked)
    await cli(marked, "restore", backup, "--as", "admin")
    repair, seals = (await cli(marked, "verify", "--json", "--key", own))["repairs"]
    assert (repair["by"], repair["decisions"]) == ("human:admin", MARKS)
    assert (seals["reason"], seals["seal_keys"]) == ("its seals too", [mistaken])
