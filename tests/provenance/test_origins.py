from datetime import UTC, datetime

import pytest

import remit
import remit.testing
from remit.insight.provenance import why
from remit.projections.phrases import Narrator, entry
from tests.api.support import begin, refusal, served
from tests.bank import Bank, bank_app
from tests.provenance.told import decisions_of, told

AT = datetime(2026, 3, 1, 9, 30, tzinfo=UTC)
MAIL = remit.Origin(at=AT, cause="mail:77", correlation="case-9")
SAID = "cause mail:77, at 2026-03-01 09:30:00 UTC, correlation case-9"


def origins(runtime):
    narrator, vault = Narrator(), runtime.client.vault
    entries = (entry(each, vault) for each in decisions_of(runtime))
    return [it.text for each in entries for it in narrator.lines(each) if it.verb == "origin"]


async def test_show_and_why_tell_what_led_to_a_task_and_to_a_step():
    async with remit.testing.runtime(bank_app(Bank())) as runtime:
        async with runtime.client.task("ticket", agent="support", origin=MAIL) as run:
            await run.step("look").call("get_order", order_id="A1")
        async with runtime.client.task("ticket", agent="support") as run:
            step = run.step("refund", origin=remit.Origin(at=AT.replace(hour=10), cause="chat:3"))
            await step.call("refund", order_id="A1", cents=40)
        assert origins(runtime) == [SAID, "cause chat:3, at 2026-03-01 10:30:00 UTC"]
        graph = why(decisions_of(runtime), step.key, runtime.client.vault)
    assert ("agent:support", "came from", "chat:3", "asserted") in told(graph)
    assert ("run 2 of ticket", "came from", "mail:77", "asserted") in told(graph)


async def test_a_correlation_id_follows_the_runs_work_to_its_receipts_and_children():
    async with remit.testing.runtime(bank_app(Bank())) as runtime:
        task = runtime.client.task("ticket", agent="support", origin=MAIL)
        async with task as run, run.child("pay") as child:
            await child.step("refund").call("refund", order_id="A1", cents=40)
        sent = {it.command_type: it.correlation for it in decisions_of(runtime)}
    assert {sent[f"remit.{it}"] for it in ("StartRun", "Propose", "Report")} == {"case-9"}


async def test_with_no_origin_none_is_told():
    async with remit.testing.runtime(bank_app(Bank())) as runtime:
        async with runtime.client.task("ticket", agent="support") as run:
            await run.step("refund").call("refund", order_id="A1", cents=40)
        assert origins(runtime) == []


@pytest.mark.parametrize(
    "wrong", [{"at": AT.replace(tzinfo=None)}, {"at": "today"}, {"cause": "a\nb"}, {"cause": 7}]
)
def test_an_origin_that_could_be_misread_is_refused(wrong):
    with pytest.raises(remit.RemitError):
        remit.Origin(**wrong)


async def test_the_http_api_takes_an_origin():
    origin = {"at": "2026-03-01T10:30:00+01:00", "cause": "mail:77", "correlation": "case-9"}
    async with served(bank_app(Bank())) as api:
        agent = await api.as_("agent:support")
        run = await begin(agent, origin=origin)
        call = {"tool": "get_order", "args": {"order_id": "A1"}}
        await agent.put(f"{run}/steps/look", json=call | {"origin": origin | {"cause": "chat:3"}})
        assert origins(api.runtime) == [SAID, "cause chat:3, at 2026-03-01 09:30:00 UTC"]
        await agent.post(f"{run}/complete", json={})
        assert decisions_of(api.runtime)[-1].correlation == "case-9"
        for at in ("2026-03-01T10:30:00", "1900-01-01T00:00:00Z"):
            answer = await agent.post("/v1/runs", json={"task": "t", "origin": {"at": at}})
            assert refusal(answer)[0] == 422
