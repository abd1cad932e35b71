"""Searching, exporting and erasing, with every role on the real servers."""

import ast
import asyncio
import csv
import io
import json
import sqlite3
from contextlib import closing

import pytest
import pytest_asyncio
from redis import Redis

import remit
from remit.projections.search.finding import Search
from remit.streams import log
from remit.streams.kafka import decider_group
from remit.streams.settings import Settings
from tests.api.support import refusal, served_on_kafka
from tests.audit.test_pages import examples
from tests.cli.terminal import Terminal
from tests.cluster import environment, fresh_settings
from tests.projections.support import digests, flush
from tests.search.books import PAT, PATS_WORDS, SAM, books, pay, readable_in, view

pytestmark = pytest.mark.asyncio(loop_scope="module")

HOSTILE = ['=HYPERLINK("x")', " @SUM(1)", "-1+1", "0302", "1E5", "4111111111111111", "\x1b[2J,\n"]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def office(kafka, redis_url, tmp_path_factory):
    settings, app = fresh_settings(kafka, redis_url, tmp_path_factory.mktemp("home")), books()
    async with served_on_kafka(app, settings) as api, remit.Views(settings) as views:
        client = api.client
        await pay(client, "eu/march", (PAT, "620.00"), (SAM, "75.50"), (PAT, "2000.00"))
        await pay(client, "us/march", (SAM, "10.00"), agent="other")
        await pay(client, "eu/sams-own", (SAM | {"memo": "Quokka"}, "3.00"), subject="V-18")
        async with client.task("refund-shoes", agent="clerk", session="Ticket-4711") as run:
            await run.step("reply").call("note", text="Größe 42", order="#W0302")
        async with client.task("hostile", agent="other") as run:
            for number, text in enumerate(HOSTILE):
                await run.step(str(number)).call("note", text=text)
        api.views, api.app, api.settings = views, app, settings
        api.remit = Terminal(environment(settings))
        yield api
    flush(settings)


async def amounts(office, text="", **terms):
    found = await office.views.find(remit.Query(text, **terms))
    assert found.total == len(found.items)
    return [it.args["amount"] for it in found.items]


def table(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


@pytest.mark.parametrize(
    "text",
    ["W0302", "#W0302", "w0302", "4711", "Ticket-4711", "refund-shoes", "order=W0302", "grosse"],
)
async def test_a_ticket_is_found_by_whatever_people_call_it(office, text):
    found = await office.views.find(text)
    assert [(it.session, it.task, it.step) for it in found.items] == [
        ("Ticket-4711", "refund-shoes", "reply")
    ]


async def test_every_term_narrows_a_search(office):
    assert await amounts(office, tool="pay") == ["3.00", "10.00", "2000.00", "75.50", "620.00"]
    assert await amounts(office, tool="pay", agent="other") == ["10.00"]
    assert await amounts(office, approver="ann", outcome="executed", month="this") == ["2000.00"]
    assert await amounts(office, "V-18", session="eu/march") == ["75.50"]
    assert await amounts(office, "facts.rating=3 amount=75.5") == ["75.50"]
    assert await amounts(office, where={"vendor": "V-17", "amount": 620}) == ["620.00"]
    nothing = [
        {"approver": "an"},
        {"outcome": "denied"},
        {"month": "last"},
        {"since": "2999-01-01"},
    ]
    for terms in [*nothing, {"text": "vendor=V"}, {"text": "memo=V-17"}, {"text": "471"}]:
        assert await amounts(office, **terms) == []


async def test_encrypted_values_are_found_too(office):
    for text in ('name="pat müller"', "Pat Muller", PAT["iban"], "Lindenweg"):
        assert await amounts(office, text) == ["2000.00", "620.00"]
    assert await amounts(office, "quokka") == await amounts(office, "memo=Quokka Roe") == ["3.00"]


async def test_an_empty_result_says_what_was_searched(office):
    said = (await office.views.find(remit.Query("W0999", tool="note", since="2020-01-01"))).searched
    assert "for W0999, tool note, from 2020-01-01 00:00 UTC, among 13 operations from" in said
    said = await asyncio.to_thread(office.remit.text, "find", "--tool", "pya")
    assert said.startswith("Nothing matches.") and said.endswith("Their tools are note, pay.")


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        ({"outcome": "paid"}, "is no outcome. Choose from"),
        ({"since": "last week"}, "is not a time"),
        ({"month": "2026-13"}, "is not a month"),
        ({"since": "2026-02-01", "until": "2026-01-01"}, "ends before it begins"),
        ({"q": "***"}, "no letter or digit"),
        ({"q": "a " * 33}, "32 words"),
    ],
)
async def test_a_search_that_cannot_be_meant_is_refused(office, asked, complaint):
    answer = await (await office.as_("human:auditor")).get("/v1/find", params=asked)
    assert answer.status_code == 422 and complaint in answer.json()["detail"]


async def test_a_query_is_only_ever_words(office):
    for text in ('pay OR "x', "pay* NOT note", "a'); DROP TABLE terms; --a", "\ud800a"):
        assert (await office.views.find(remit.Query(text, tool=text))).total == 0


async def test_a_key_finds_counts_and_pages_only_its_own_sessions(office):
    eu, other = await office.as_("human:eu", sessions=("eu/*",)), await office.as_("agent:other")
    seen, asked = [], {"q": "V-18", "limit": 1}
    while page := (await eu.get("/v1/find", params=asked)).json():
        assert page["total"] == 2
        seen += [it["session"] for it in page["items"]]
        if not page["next"]:
            break
        asked["after"] = page["next"]
    assert seen == ["eu/sams-own", "eu/march"]
    assert refusal(await other.get("/v1/find", params=asked)) == (404, "unknown_page")

    nothing = (await eu.get("/v1/find", params={"q": "W0302", "tool": "note"})).json()
    assert nothing["total"] == 0 and "among 4 operations" in nothing["searched"]
    assert nothing["searched"].endswith("Their tools are pay.")
    lines = (await other.get("/v1/find.jsonl", params={"tool": "pay"})).text.splitlines()
    assert [json.loads(it)["session"] for it in lines] == ["us/march"]

    for http, total in ((eu, "78.50"), (other, "10.00")):
        assert (await http.get("/v1/totals/by_vendor/V-18")).json()["state"] == total
    listed = (await other.get("/v1/totals/by_name")).json()["items"]
    assert listed == [{"key": "Sam Roe", "state": "10.00"}]


async def test_text_stays_text_in_a_spreadsheet_and_exact_in_json_lines(office):
    http, asked = await office.as_("human:auditor"), {"session": "hostile"}
    rows = table((await http.get("/v1/find.csv", params=asked)).text)
    cells = [it["args.text"] for it in sorted(rows, key=lambda it: it["step"])]
    assert cells == [f"'{text}" for text in HOSTILE[:-1]] + HOSTILE[-1:]
    lines = (await http.get("/v1/find.jsonl", params=asked)).text.splitlines()
    assert {json.loads(it)["args"]["text"] for it in lines} == set(HOSTILE)
    assert "7 found" in await asyncio.to_thread(office.remit, "find", "hostile")


async def test_a_keyed_view_pages_by_key(office):
    by_vendor, views = view(office.app, "by_vendor"), office.views
    await views.catch_up(by_vendor)
    first = await views.page(by_vendor, limit=1)
    second = await views.page(by_vendor, after=first.next)
    assert (first.items, first.total) == ([("V-17", 2620)], 2)
    assert (second.items, second.next) == ([("V-18", 88.5)], None)
    assert await views.get(by_vendor, "V-19") is None


async def test_the_examples_in_the_manual_run(office):
    [code], scope = examples("find.md", "python"), {"remit": remit, "settings": office.settings}
    await eval(compile(code, "page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), scope)
    assert scope["approvers"] == {"ann"} and len(table(scope["table"])) == 2
    first, _ = examples("find.md", "sh")[0].splitlines()
    said = await asyncio.to_thread(office.remit.text, *first.split()[1:])
    assert 'note executed in Ticket-4711 order="#W0302" text="Größe 42" 1 found.' in said


def kept_by(settings):
    """All that Kafka, Redis and this machine's files hold."""
    for topic in ("events", "commands", "outbox"):
        yield from (it.value + (it.command or b"") for it in log.everything(settings, topic))
    yield from (it.read_bytes() for it in settings.home.rglob("*") if it.is_file())
    with Redis.from_url(settings.redis_url) as redis:
        for key in redis.scan_iter(f"remit:{{{settings.namespace}}}:*"):
            if redis.type(key) == b"hash":
                yield from (name + value for name, value in redis.hgetall(key).items())
            elif redis.type(key) == b"zset":
                yield from redis.zrange(key, 0, -1)


def hinted_keys(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT count(DISTINCT key_id) FROM hints").fetchone()[0]


async def test_a_vendors_payments_are_one_command_and_their_amounts_survive_an_erasure(office):
    views, settings, by_name = office.views, office.settings, view(office.app, "by_name")
    asked = "find", "vendor=V-17", "--tool", "pay", "--month", "this", "--csv"
    columns = "args.name", "args.amount", "args.amount.currency", "approved_by"

    async def payments():
        rows = table(await asyncio.to_thread(office.remit, *asked))
        return [tuple(row[name] for name in columns) for row in rows]

    name = PAT["name"]
    assert await payments() == [(name, "2000.00", "USD", "ann"), (name, "620.00", "USD", "")]
    await asyncio.to_thread(office.remit, "suggest")  # which fills the history's index
    assert readable_in(*await asyncio.to_thread(list, kept_by(settings))) == []
    await views.catch_up(by_name)
    assert await views.get(by_name, name) == 2620
    path = views.searcher.index().path
    assert hinted_keys(path) == 2
    stale = await asyncio.to_thread(path.read_bytes)

    said = await asyncio.to_thread(office.remit.text, "erase", "V-17", "--as", "dpo")

    assert "fields in eu/march" in said and "eu/march the subject's name (Proposed)" in said
    assert hinted_keys(path) == 1
    assert await payments() == [
        ("[erased]", "2000.00", "USD", "ann"),
        ("[erased]", "620.00", "USD", ""),
    ]
    assert (await views.page(by_name)).items == [("Sam Roe", 88.5), ("[erased]", 2620)]
    for word in PATS_WORDS:
        assert await amounts(office, word) == []
    assert await amounts(office, "Roe") == ["3.00", "10.00", "75.50"]

    # A copy of the index that has not heard of the erasure finds no more.
    (copy := settings.home / "copy.sqlite").write_bytes(stale)
    with closing(sqlite3.connect(copy)) as db:
        assert hinted_keys(copy) == 2
        assert Search(db, settings.vault(), remit.Query(PAT["iban"])).page().total == 0


async def test_a_whole_sessions_erasure_leaves_search_and_views_as_a_rebuild_makes_them(office):
    views, by_vendor = office.views, view(office.app, "by_vendor")
    await asyncio.to_thread(office.remit, "erase", "V-18", "--as", "dpo")
    assert await amounts(office, "quokka") == []
    [own] = (await views.find("sams-own")).items
    assert (own.args, own.outcome) == ("[erased]", "executed")
    await views.catch_up("by_vendor", "by_name")
    await views.catch_up()
    assert await views.get(by_vendor, "V-18") == 85.5

    live = await digests(views)
    await asyncio.to_thread(office.remit, "rebuild", "--app", "tests.search.books:app")
    assert await digests(views) == live
    assert "verif" in (await asyncio.to_thread(office.remit, "verify")).lower()


async def test_a_client_with_no_blob_store_has_a_decider_encrypt_and_open(office, tmp_path):
    (address,) = await decider_group.addresses(office.settings)
    key = await office.client.governor.issue("agent:thin")
    who = {"vendor": "V-19", "name": "Kim Oyelaran", "iban": "NL91ABNA0417164300"}
    async with (
        remit.connect(Settings(home=tmp_path, address=address, key=key.token)) as client,
        client.task("thin") as run,
    ):
        paid = await run.step("pay").call("pay", amount=5, **who)
        assert paid == {"reference": f"to {who['iban']}", "holder": "KIM OYELARAN"}
        assert await run.step("note").call("note", text=who["name"]) == who["name"]
    assert (await office.views.find("oyelaran")).total == 2
    kept = await asyncio.to_thread(list, kept_by(office.settings))
    assert readable_in(*kept, words=["Oyelaran", "oyelaran", who["iban"], "V-19"]) == ["V-19"]
