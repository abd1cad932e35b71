"""The verbs that learn from history, on Kafka, in front of a bank that counts."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

import remit
from remit.streams import log
from remit.streams.settings import Settings
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import running, serving
from tests.insight.governed import BANK_POLICY

app = None  # for `remit plan` and `remit apply` to load
APP = f"{__name__}:app"


async def run(*words, settings=None, code=0):
    told = await cli(settings or Settings(), *words, code=code)
    return " ".join(told.split()) if isinstance(told, str) else told


@dataclass
class Office:
    bank: Bank
    client: remit.Client
    policy: Path

    async def remit(self, *words, code=0):
        return await run(*words, settings=self.client.settings, code=code)

    async def refund(self, session, cents, *, approve=False, order="A2", **task):
        async with self.client.task(session, agent="support", **task) as run:
            step, args = run.step("pay"), {"order_id": order, "cents": cents}
            outcome = await step.submit("refund", **args)
            if approve:
                await self.client.human("sam").approve(session, outcome.key, outcome.binding)
                await step.call("refund", **args)
        return outcome


@pytest.fixture
async def office(settings, tmp_path, monkeypatch):
    (policy := tmp_path / "bank.cedar").write_text(BANK_POLICY)
    monkeypatch.setitem(globals(), "app", bank_app(bank := Bank(), policy))
    async with running(app, settings) as client:
        yield Office(bank, client, policy)


def trace(name, cents=100, model="a", **more):
    arguments = json.dumps({"order_id": "A1", "cents": cents})
    call = {"id": "1", "function": {"name": "refund", "arguments": arguments}}
    messages = [
        {"role": "user", "content": "Refund order A1"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "paid"},
    ]
    return json.dumps({"id": name, "model": model, "success": True, "messages": messages} | more)


def saved(path, *lines):
    path.write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
    return path


async def test_an_import_names_a_bad_line_fires_no_effect_and_adds_nothing_twice(office, tmp_path):
    file = saved(tmp_path / "runs.jsonl", trace("r1"), "{oops", trace("r2", 200), trace("r1"))
    settings = office.client.settings
    first = await office.remit("import", file, code=1)
    assert f"{file}:3: " in first
    assert first.endswith("Imported 2 runs: 1 already known, 1 bad line left out.")

    def lengths():
        return [log.ends(settings, topic, [0, 1]) for topic in ("commands", "outbox")]

    before = await asyncio.to_thread(lengths)
    again = await office.remit("import", file, "--json", code=1)
    assert (again["added"], again["known"], len(again["bad"])) == (0, 3, 1)
    assert await asyncio.to_thread(lengths) == before
    assert (office.bank.paid, before[1]) == ([], {0: 0, 1: 0})

    drift = await office.remit("drift", "r1", "r2", code=3)
    assert "first diverge at refund, row 1: arguments.cents 100 -> 200" in drift
    new = saved(tmp_path / "new.jsonl", trace("r3"))
    found = await office.remit("predict", new, "--steps", 0, "--json")
    assert {it["name"] for it in found["precedents"]} == {"r1", "r2"}
    assert found["next_steps"][0]["value"] == "refund"
    blind = await office.remit("predict", saved(new, trace("r1", success=None)), "--json")
    assert [it["name"] for it in blind["precedents"]] == ["r2"]
    proposed = await office.remit("predict", "--tool", "refund", "--args", '{"order_id": "A1"}')
    assert "entities order_id=A1 100%" in proposed
    assert (await office.remit("predict", "--tool", "launch")).startswith("No precedents")
    assert "model may be: a." in await office.remit("drift", "model=a", "model=z", code=1)
    assert "Labels: model." in await office.remit("drift", "model=a", "modle=a", code=1)
    assert "no policy judged them: 2" in await office.remit("whatif", office.policy)


async def test_a_policy_is_tried_on_history_then_in_shadow_then_everywhere(office):
    await office.refund("t1", 2_000)
    office.policy.write_text(BANK_POLICY.replace("5000", "1000"))
    for words in (("whatif", office.policy), ("plan", APP)):
        told = await office.remit(*words)
        assert "Approvals asked for: 0 -> 1 allowed -> held for supervisor by large-refund" in told
    assert (await office.remit("plan", APP, "--json"))["whatif"]["changed_calls"] == 1

    version = (await office.remit("rollout", "stage", office.policy, "--json"))["staged"]["version"]
    await office.refund("t2", 2_001)
    assert "judged 1 call, and differed on 1. allowed -> held" in await office.remit("rollout")
    await office.remit("rollout", "promote", version)
    await office.refund("t3", 2_002)
    await office.remit("rollout", "back")
    await office.refund("t4", 2_003)
    assert "no agent suport" in await office.remit("rollout", "shadow", "suport", code=1)
    await office.remit("rollout", "shadow", "support")
    await office.refund("t5", 2_004)
    assert "not sent: agent:support refund 1 call" in await office.remit("rollout")
    assert office.bank.amounts == [2_000, 2_001, 2_003]


async def test_approvals_earn_a_rule_that_a_human_adopts_and_takes_back(office):
    for cents in (6_000, 6_100, 6_200):
        await office.refund(f"t{cents}", cents, approve=True)
    await office.refund("waiting", 6_150)
    async with serving(app, office.client.settings, "projector"):
        assert "history The 3 nearest calls: 3 approved. Nearest:" in (
            inbox := await office.remit("inbox")
        )
        assert "approved with cents=6200" in inbox

    few = ("--min-approvals", 3)
    [rule] = (await office.remit("suggest", *few, "--json"))["suggestions"]
    assert "context.args.cents <= 6200" in await office.remit("suggest", *few)
    assert "at most 6,200 cents" in await office.remit("suggest", *few, "--prove")
    await office.remit("suggest", "adopt", rule["id"], office.policy, *few)
    assert isinstance(await office.refund("not-applied", 6_001), remit.Pending)
    await office.remit("apply", APP)
    await office.refund("earned", 6_002)
    await office.client.human("sam").attach_outcome("earned", "incident", agent="support")

    advice = await office.remit("suggest")
    assert f"Take back {rule['id']}: an incident followed 1 of its 1" in advice
    assert "17% of 6 writes" in advice
    await office.remit("suggest", "withdraw", rule["id"], office.policy)
    assert office.policy.read_text() == BANK_POLICY
    await office.remit("apply", APP)
    await office.refund("taken-back", 6_003)
    assert office.bank.amounts == [6_000, 6_100, 6_200, 6_002]


async def test_an_erasure_reaches_the_history(office, tmp_path):
    planted = "ORDER-OF-ADA-77"
    office.bank.orders[planted] = office.bank.orders["A2"]
    await office.refund("t1", 6_000, approve=True, order=planted, subject="ada")
    await office.refund("t2", 100)
    office.policy.write_text("")
    asks = [("drift", "t1", "t2"), ("whatif", office.policy), ("predict", "t2")]

    async def answers():
        return [str(await office.remit(*w, "--json", code=3 * (w == asks[0]))) for w in asks]

    assert [planted in answer for answer in await answers()] == [True, True, False]
    made = await office.remit("eval", "record", tmp_path / "set", "agent=support", "--json")
    assert (made["runs"], made["personal"]) == (1, 1)
    await office.remit("erase", "ada")
    assert not any(planted in answer for answer in await answers())
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert "history.sqlite" in {file.name for file in files}
    assert not any(planted.encode() in file.read_bytes() for file in files)


async def test_an_erasure_reaches_imported_runs_and_no_import_brings_them_back(office, tmp_path):
    ada = trace("ADA-TICKET", 7_654_321, customer="ada", town="ADA-TOWN")
    lines = (ada, trace("r2", customer="bob"), trace("r3"))
    file, by_customer = saved(tmp_path / "runs", *lines), ("--subject-label", "customer")

    def is_on_disk(text):
        kept = (it for it in tmp_path.rglob("*") if it.is_file() and it != file)
        return any(text in it.read_bytes() for it in kept)

    told = await office.remit("import", file, *by_customer, code=1)
    assert told.startswith("run r3: it has no customer; it has model Imported 2 runs")
    assert "7654321 -> 100" in await office.remit("drift", "ADA-TICKET", "r2", code=3)
    assert (is_on_disk(b"ADA-TOWN"), is_on_disk(b"7654321")) == (True, False)

    [session] = (await office.remit("erase", "ada", "--json"))["sessions"]
    assert session.startswith("_import/")
    assert not is_on_disk(b"ADA-")
    again = await office.remit("import", file, "--json")
    assert (again["added"], again["known"]) == (1, 2)
    found = await office.remit("predict", "--tool", "refund", "--json")
    assert {it["name"] for it in found["precedents"]} == {"r2", "r3"}
    assert "r3: it was imported before" in await office.remit("import", file, *by_customer, code=1)
    await office.remit("verify")
    settings, records = office.client.settings, []
    for topic in ("commands", "events"):
        batches = log.read(settings, topic, {0: 0, 1: 0}, log.ends(settings, topic, [0, 1]))
        records += [record.value for batch in batches for record in batch]
    assert [any(it in value for value in records) for it in (b'"r3"', b"ADA-")] == [True, False]


async def test_files_are_compared_and_scored_with_no_cluster_and_an_exit_code_for_ci(tmp_path):
    good = saved(tmp_path / "good.jsonl", *(trace(f"a{n}") for n in range(12)))
    bad = saved(tmp_path / "bad.jsonl", *(trace(f"b{n}", 999, success=False) for n in range(12)))
    assert "No drift found" in await run("drift", good, good)
    assert "Drift in outcome" in await run("drift", good, bad, code=3)
    cases = tmp_path / "set.jsonl"
    assert "1 case from 12 runs" in await run("eval", "record", cases, good, "--writes", "ref*")
    assert (await run("eval", "score", cases, good, "--json"))["score"] == 1
    assert "refund with cents 999, not 100" in await run("eval", "score", cases, bad, code=3)
    assert "No such file" in await run("eval", "score", cases, tmp_path / "gone.jsonl", code=1)
    assert ":3: " in await run("drift", good, saved(bad, trace("b"), "{oops"), code=1)


async def test_long_results_are_shown_where_they_differ(tmp_path):
    a, b = (
        saved(tmp_path / f"{end}.jsonl", trace("r").replace("paid", f"{'x' * 200} {end}"))
        for end in ("pending", "shipped")
    )
    told = await run("drift", a, b, code=3)
    assert 'result "...xxxxxxxxxxxx pending" -> "...xxxxxxxxxxxx shipped"' in told
