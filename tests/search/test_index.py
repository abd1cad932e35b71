"""The index itself: following the log, and saying so when it cannot."""

import json
import shutil

import pytest
from msgspec.structs import replace

import remit
from benchmarks.synthetic_log import story
from remit.insight.audit.export_folder import Export
from remit.projections.search import hints
from remit.projections.search.finding import Search
from remit.projections.search.index import SearchIndex
from remit.schemas.codec import decode, events_of
from remit.schemas.control import NOTIFY
from remit.schemas.envelopes import Decision
from remit.schemas.hashing import canonical
from remit.schemas.operations import Edited, Proposed
from remit.schemas.payloads import wrap
from remit.storage.blobs import Blobs, mark_of
from remit.storage.subjects import Subject
from remit.storage.vault import Vault
from tests.cluster import apply
from tests.compatibility.record import RELEASES
from tests.projections.support import Log
from tests.search.books import books


@pytest.fixture
def log(settings):
    Blobs(settings.blobs_url).write(mark_of(settings.namespace), b"")
    return Log(settings)


def find(settings, text="", **terms):
    (index := SearchIndex(settings)).catch_up()
    with index.connect() as db:
        return Search(db, index.vault, remit.Query(text, **terms)).page(limit=1000)


def held(log, session, args):
    """Write a session whose one call waits, and give that call's key."""
    opening, (proposed, hold) = story(session, 1, held=True)
    proposed = replace(proposed, args=args)
    log.commit(0, [log.scribes[0].record(session, it) for it in (opening, [proposed, hold])])
    return proposed.key


def test_an_index_kept_up_in_steps_answers_as_one_made_afresh(settings, log):
    for _ in range(4):
        log.grow(0, 37), log.abort(1, 5), log.grow(1, 21)
        in_steps = find(settings, "cents=200"), find(settings, outcome="pending")
    shutil.rmtree(settings.home / "index")
    assert (find(settings, "cents=200"), find(settings, outcome="pending")) == in_steps
    assert all(found.total for found in in_steps)


def test_an_edited_call_is_found_by_its_new_values_only(settings, log):
    key = held(log, "t", wrap(canonical({"to": "alpha"})))
    assert find(settings, "alpha").total == 1
    edit = Edited(key, wrap(canonical({"to": "beta"})), b"", "human:ann")
    log.commit(0, [log.scribes[0].record("t", [edit])])
    assert (find(settings, "alpha").total, find(settings, "beta").total) == (0, 1)


async def test_a_renamed_tool_and_field_are_found_by_their_new_names(settings, log):
    app = books()
    app.renamed("tool", "refund", to="repay"), app.renamed("tool", "repay", to="note")
    app.renamed("field", "order_id", to="order")
    await apply(app, settings)
    log.session(0, "W0302", writes=1)
    assert find(settings, "order=W0302", tool="note").total == 1
    assert find(settings, "text=W0302").total == find(settings, tool="pay").total == 0


def test_a_word_of_many_subjects_is_searched_up_to_a_limit(settings, log, monkeypatch):
    vault = settings.vault()
    for name in ("pat", "sam", "kim"):
        key_id = Subject(vault.blobs, settings.namespace, name).enrol()
        held(log, name, vault.wrap({"to": f"{name}x Doe"}, key_id))
    assert find(settings, "doe").total == 3
    monkeypatch.setattr(hints, "MAX_KEYS", 2)
    with pytest.raises(remit.RemitError, match="over 2 people"):
        find(settings, "doe")
    assert [it.session for it in find(settings, '"Samx Doe"').items] == ["sam"]


def test_a_missing_blob_is_counted_until_it_is_put_back(settings, log):
    vault = settings.vault()
    args = Vault(elsewhere := Blobs(settings.home / "elsewhere")).wrap({"text": "needle " * 9000})
    held(log, "t", args)
    found = find(settings, "needle")
    assert (found.total, found.unread, find(settings).items[0].args) == (0, 1, "[missing]")
    vault.blobs.put(elsewhere.get(args.digest.hex()))
    found = find(settings, "needle")
    assert (found.total, found.unread) == (1, 0)


def test_a_blob_store_that_is_away_is_not_taken_for_no_match(settings, log):
    vault = settings.vault()
    key_id = Subject(vault.blobs, settings.namespace, "pat").enrol()
    held(log, "t", vault.wrap({"to": "alpha"}, key_id))
    for _ in ("while it indexes", "and once it has"):
        (settings.home / "blobs").rename(settings.home / "away")
        with pytest.raises(remit.BlobStoreUnavailable):
            find(settings, "alpha")
        (settings.home / "away").rename(settings.home / "blobs")
        assert find(settings, "alpha").total == 1


def test_an_index_that_is_behind_says_so_and_goes_on_later(settings, log):
    log.grow(0, 50)
    with pytest.raises(remit.ViewBehind, match="% of the log"):
        SearchIndex(settings).catch_up(within_s=0)
    assert find(settings).total > 10


def test_a_repeated_decision_stops_the_index(settings, log):
    log.commit(0, records := [log.scribes[0].record("t", it) for it in story("t", 1)])
    log.commit(0, records[1:2])
    with pytest.raises(remit.ViewBehind, match="out of order"):
        find(settings)


@pytest.mark.parametrize("release", sorted(RELEASES.glob("*")), ids=lambda it: it.name)
def test_a_namespace_that_an_earlier_release_wrote_is_searched_whole(settings, release):
    archive = Export(release / "export")
    settings = settings.model_copy(update={"partitions": archive.partitions})
    shutil.copytree(release / "export" / "blobs", settings.home / "blobs")
    Blobs(settings.blobs_url).write(mark_of(settings.namespace), b"")
    log, calls = Log(settings), {}
    for number in range(archive.partitions):
        log.commit(number, records := list(archive.records("events", number)))
        for decision in (decode(it.value, Decision) for it in records):
            proposed = (it for it in events_of(decision) if isinstance(it, Proposed))
            calls |= {it.key: (decision.session, it) for it in proposed if it.tool != NOTIFY}

    assert {it.key for it in find(settings).items} == set(calls) and len(calls) > 5
    index = SearchIndex(settings)
    with index.connect() as db:
        for match in find(settings).items:
            session, call = calls[match.key]
            where = match.args if isinstance(match.args, dict) else {}
            short = {
                k: v for k, v in where.items() if len(json.dumps(v)) < 80 and type(v) in (str, int)
            }
            short = {k: v for k, v in short.items() if v != "[erased]"}
            query = remit.Query(call.task, where=short, tool=call.tool, session=session)
            assert match.key in [it.key for it in Search(db, index.vault, query).page().items]
            db.rollback()
