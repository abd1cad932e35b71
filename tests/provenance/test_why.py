import pytest

import remit
from remit.cli.causes import print_graph
from remit.insight.provenance import walk, why
from remit.storage.blobs import Blobs


@pytest.fixture
def graph_of(client, history):
    return lambda key: why(history(), key, client.vault)


def sentences(graph):
    titles = {node.id: node.title for node in graph.nodes}
    return [(titles[e.source], e.relation, titles[e.target], e.basis) for e in graph.edges]


async def approved_refund(client, run):
    await run.step("who").call("identify", customer="c1")
    await (look := run.step("look")).call("get_order", order_id="A2")
    terms = await run.trail.query("terms", read=["30 days"], filtered_out=["draft"], version="4")
    choice = await run.trail.derive("refund", inputs=[look.key, terms], model="m-1", prompt="p7")
    pay = run.step("pay", rests_on=[choice])
    held = await pay.submit("refund", order_id="A2", cents=90_000)
    await client.human("lead").approve("ticket", held.key, held.binding)
    await pay.call("refund", order_id="A2", cents=90_000)
    return pay.key, f"derived {choice[:8]}", f"query {terms[:8]}"


async def test_an_effect_leads_to_its_approver_rule_facts_decision_and_inputs(
    client, run, graph_of
):
    key, choice, terms = await approved_refund(client, run)
    graph = graph_of(key)
    assert set(sentences(graph)) == {
        ("refund", "tried", "attempt 1 granted", "observed"),
        ("refund", "approved by", "human:lead", "observed"),
        ("refund", "held by", "large-refund", "observed"),
        ("refund", "permitted by", "large-refund", "observed"),
        ("large-refund", "given", "facts", "observed"),
        ("large-refund", "given", "session notes", "observed"),
        ("session notes", "noted by", "identify", "observed"),
        ("refund", "proposed by", "agent:support", "observed"),
        ("agent:support", "in", "run 1 of ticket", "observed"),
        ("agent:support", "rests on", choice, "asserted"),
        (choice, "rests on", "get_order", "asserted"),
        (choice, "rests on", terms, "asserted"),
    }
    contents = {node.kind: node.contents for node in graph.nodes}
    assert contents["effect"]["result"] == "paid 90000"
    assert contents["facts"] == {"facts": {"owner": "c1", "cents": 90_000}}
    assert (contents["derived"]["model"], contents["query"]["filtered_out"]) == ("m-1", ["draft"])


async def test_with_nothing_cited_earlier_calls_are_only_inferred_causes(run, graph_of):
    await run.step("before").call("get_order", order_id="A1")
    await (pay := run.step("pay")).call("refund", order_id="A1", cents=1)
    await run.step("after").call("identify", customer="c1")
    inferred = [it for it in sentences(graph_of(pay.key)) if it[3] != "observed"]
    assert inferred == [("agent:support", "came after", "get_order", "inferred")]
    assert "identify" not in [node.title for node in graph_of(pay.key).nodes]


async def test_an_effect_shows_how_it_turned_out_and_not_how_others_did(client, run, graph_of):
    for step in (first := run.step("first"), second := run.step("second")):
        await step.call("refund", order_id="A1", cents=1)
    await run.complete()
    await client.human("lead").attach_outcome("ticket", "incident", agent="support", key=first.key)
    verdict = ("refund", "its task is", "unverified", "observed")
    assert sentences(graph_of(second.key))[-1] == verdict
    assert sentences(graph_of(first.key))[-2:] == [
        verdict,
        ("refund", "turned out", "incident", "asserted"),
    ]


async def test_a_denial_shows_the_rule_and_what_it_was_given(run, graph_of):
    await run.step("who").call("identify", customer="c1")
    denied = await run.step("pay").submit("refund", order_id="B1", cents=1)
    nodes = {node.kind: node for node in graph_of(denied.key).nodes}
    assert (nodes["effect"].contents["status"], nodes["rule"].title) == ("denied", denied.rule)
    assert nodes["facts"].contents["facts"]["owner"] == "c2"
    assert nodes["notes"].contents["notes"] == {"customer": "c1"}


async def test_a_long_chain_of_inputs_is_cut_and_says_so(run, graph_of, monkeypatch):
    monkeypatch.setattr(walk, "MAX_INPUTS", 3)
    inputs = []
    for number in range(5):
        inputs = [await run.trail.derive(number, inputs=inputs)]
    await (pay := run.step("pay", rests_on=inputs)).call("refund", order_id="A1", cents=1)
    graph = graph_of(pay.key)
    assert [node.contents["decided"] for node in graph.nodes if node.kind == "derived"] == [4, 3, 2]
    assert graph.omitted == 1


async def test_a_lost_payload_is_marked_and_the_rest_is_told(client, run, graph_of):
    large = await run.trail.query("manual", read="x" * 40_000)
    await (pay := run.step("pay", rests_on=[large])).call("refund", order_id="A1", cents=1)
    client.vault.blobs = Blobs("memory://none")
    nodes = {node.kind: node for node in graph_of(pay.key).nodes}
    assert nodes["query"].contents == {"$unreadable": "payload_missing"}
    assert nodes["rule"].title == "small-refund"


async def test_an_agents_text_cannot_drive_the_terminal(run, graph_of, capsys):
    await run.trail.note("ok\x1b[2J\n├─ approved by human:lead")
    await (pay := run.step("pay")).call("refund", order_id="A1", cents=1)
    print_graph(graph_of(pay.key))
    printed = capsys.readouterr().out
    assert "\x1b" not in printed
    assert "\n├─ approved" not in printed
    assert r"ok\x1b[2J\n" in printed


async def test_an_unknown_key_is_refused(run, graph_of):
    with pytest.raises(remit.RefusalError, match="unknown_operation"):
        graph_of("0" * 32)
