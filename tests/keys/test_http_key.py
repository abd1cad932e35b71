"""The HTTP service with no root secret, and what a thief of its key could do."""

import asyncio
import secrets
from contextlib import AsyncExitStack

import pytest
from msgspec.structs import replace

from remit.agents.mcp.gateway import Terms
from remit.agents.mcp.web import serving_http
from remit.console.api import briefed
from remit.console.api.briefed import BriefedGovernor, NotBriefed, ask
from remit.console.service import http_service, listening
from remit.console.web.oidc import require_able_to_sign_in
from remit.kernel.memory import MemoryStore
from remit.kernel.partition.ledger import BrokenLedger, Ledger, Position
from remit.kernel.partition.lookups import AtOnce
from remit.kernel.partition.turns import Partition
from remit.policy.control.http_key import HTTP, VISIT_S
from remit.schemas.briefings import AskBriefing
from remit.schemas.budgets import Budget
from remit.schemas.control import Granted, Halted, Resumed, Revoked
from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.keys import Key, Purpose
from remit.schemas.rotation import WindowClosed
from remit.schemas.sending import command_for, signed
from remit.schemas.tasks import StartRun
from remit.streams.client.connection import Client
from remit.streams.client.rotating import rotate
from tests.api.support import Api, begin, refusal
from tests.bank import Bank, bank_app
from tests.keys.support import InMemory, following, without_root


@pytest.fixture
async def it():
    it, app = InMemory(), bank_app(Bank())
    await it.client.human("admin").apply(app)
    it.key = await it.governor.issue(HTTP, signs_in=["supervisor"])
    it.agent = await it.governor.issue("agent:a")
    bare = without_root(it.settings, key=it.key.token, redis=None)
    it.service = client = Client(it.log, bare, it.client.vault, it.client.link.clock)
    client.governor = BriefedGovernor(client.link, it.key, await ask(client.link, it.key, 0, -1))
    async with (
        http_service(app, client, asyncio.Event()) as service,
        listening(service, "127.0.0.1", 0) as address,
        AsyncExitStack() as stack,
    ):
        it.api = Api(it.client, address, stack)
        yield it


async def tools(it, token):
    it.now_ms += 1001  # so that the service reads the rules again
    return await (await it.api.bearing(token)).get("/v1/tools")


def visit(it, **terms):
    usual = {"roles": ("supervisor",), "account": "a1", "expires_ms": it.now_ms + VISIT_S * 1000}
    return Granted(**{"key_id": "human:sam:1"} | usual | terms)


async def test_it_admits_true_keys_and_a_guess_adds_nothing_to_the_log(it):
    await begin(await it.api.bearing(it.agent.token))
    decided = len(it.log.read_events())
    for key_id in ("agent:a:1", "agent:a:2", "agent:nobody:1"):
        guess = Key(key_id, secrets.token_bytes(32)).token
        assert refusal(await tools(it, guess)) == (401, "bad_signature")
    assert len(it.log.read_events()) == decided
    assert (await tools(it, (await it.governor.issue("agent:new")).token)).status_code == 200


async def test_it_takes_a_renewed_token_at_once_and_the_old_until_the_window_ends(it):
    renewed = it.new.key(it.agent.id).token
    assert refusal(await tools(it, renewed)) == (401, "bad_signature")
    await rotate(it.client, 60_000)
    assert (await (await it.api.bearing(renewed)).get("/v1/tools")).status_code == 200
    assert (await tools(it, it.agent.token)).status_code == 200
    it.now_ms += 60_000
    assert refusal(await tools(it, it.agent.token)) == (401, "grant_expired")
    late = await it.governor.issue("agent:late")  # and by now its own key is retired
    assert refusal(await tools(it, late.token)) == (503, "unavailable")


async def test_a_forged_control_record_changes_nothing_that_it_enforces(it):
    forger = Key("system:root:1", secrets.token_bytes(32))
    assert it.void(Granted(key_id=it.agent.id, sessions=("*",)), forger) == "bad_signature"
    await it.governor.issue("agent:between")
    assert it.void(Revoked(it.agent.id), forger) == "bad_signature"
    assert (await tools(it, it.agent.token)).status_code == 200
    seen = await it.service.governor.control()
    assert seen.grants[it.agent.id].terms.sessions == ()
    assert (seen.chain, seen.changed_at) == (it.log.control.chain, it.log.control.changed_at)


async def test_with_no_decider_it_obeys_a_revocation_and_admits_no_new_key(it, monkeypatch):
    other = await it.governor.issue("agent:other")
    assert [(await tools(it, key.token)).status_code for key in (it.agent, other)] == [200, 200]
    monkeypatch.setattr(it.log, "run", lambda: None)
    monkeypatch.setattr(briefed, "_PATIENCE_S", 0.05)
    monkeypatch.setattr("remit.console.api.keys.CONFIRM_WITHIN_S", 1)
    it.void(Revoked(other.id), it.old.root)
    assert refusal(await tools(it, other.token)) == (401, "key_revoked")
    assert (await tools(it, it.agent.token)).status_code == 200
    new = await it.governor.issue("agent:new")
    assert refusal(await tools(it, new.token)) == (503, "unavailable")


async def test_its_key_signs_no_decision_policy_grant_or_halt_and_acts_in_no_session(it):
    await rotate(it.client, 60_000)
    plain = await it.governor.issue(HTTP)
    changes = [
        replace(it.log.control.applied, policy="permit (principal, action, resource);"),
        Granted(key_id="agent:thief:1"),
        Granted(key_id=plain.id, roles=("worker",)),
        visit(it),
        Revoked(it.agent.id),
        Halted("all"),
        Resumed("all"),
        WindowClosed(),
    ]
    assert all(it.void(change, plain) for change in changes)
    assert await it.refusal(plain, StartRun("t", None, Budget())) == "only_agents_act"
    forged = following(it.log.events[0][-1], events=())
    signature = plain.sign(Purpose.DECISION, it.keyring.namespace, forged.value)
    it.log.events[0].append(forged._replace(signature=signature))
    with pytest.raises(BrokenLedger, match="who is no decider"):
        it.log.restart()


async def test_with_signs_in_it_makes_only_brief_keys_for_humans_in_those_roles(it):
    admin = it.log.control.grants["human:admin:1"].terms
    barred = [
        visit(it, roles=("supervisor", "operator")),
        visit(it, roles=("admin",)),
        visit(it, expires_ms=None),
        visit(it, expires_ms=it.now_ms + 86_400_000),
        visit(it, account=""),
        visit(it, org="bank"),
        visit(it, key_id="system:worker:9"),
        visit(it, key_id=admin.key_id),
        replace(admin, expires_ms=1),
    ]
    assert all(it.void(change, it.key) for change in barred)
    with pytest.raises(RefusalError, match="never signs in an admin"):
        await it.governor.issue(HTTP, signs_in=["admin"])
    settings = it.settings.model_copy(update={"oidc_roles": "a=supervisor,b=operator"})
    with pytest.raises(RemitError, match="gives operator, which REMIT_HTTP_KEY may not sign in"):
        require_able_to_sign_in(settings, it.log.control.grants[it.key.id])

    terms = visit(it)
    key = await it.service.governor.admit("human:sam", terms.roles, terms.expires_ms, "a1")
    assert await it.refusal(key) is None
    assert it.void(replace(terms, expires_ms=1), it.key) is None
    assert it.void(terms, it.key) and await it.refusal(key) == "grant_expired"


async def test_a_briefing_gives_away_no_other_token_and_only_its_key_gets_one(it):
    link = it.service.link
    for key_id in (it.agent.id, "human:admin:1", "system:root:1", "system:decider:1", it.key.id):
        assert (await ask(link, it.key, 0, -1, key_id)).token is None
    question = AskBriefing(nonce="n", first_offset=0, control_offset=-1)
    assert await it.refusal(it.agent, question, "_partition/0") == "role_not_granted"
    await it.governor.change(Revoked(it.key.id), it.old.root)
    with pytest.raises(NotBriefed, match=r"refuse REMIT_HTTP_KEY \(key_revoked"):
        await ask(link, it.key, 0, -1)


async def test_a_question_about_the_record_that_retires_its_key_is_refused(it):
    """If it were answered, the log would hold a command that no live key had signed."""
    await rotate(it.client, 60_000)
    before, ledger = it.log.control, Ledger(0, it.keyring, MemoryStore(), Position())
    it.void(WindowClosed(), it.new.root)
    partition = Partition(ledger, 2, AtOnce(it.client.vault, lambda: it.log.control))
    question = AskBriefing(nonce="n", first_offset=0, control_offset=it.log.control.offset)
    command = command_for("_partition/0", question, id="1", actor=HTTP, now_ms=it.now_ms)
    batch = partition.turn([signed(command, it.key, it.keyring.namespace, 2)], before, it.now_ms)
    assert batch.decided[-1].refusal == "grant_expired"


@pytest.mark.parametrize("has_root", [True, False])
async def test_the_mcp_gateway_takes_a_renewed_token_with_no_restart(it, has_root):
    bare = Client(it.log, without_root(it.settings), it.client.vault, it.client.link.clock)
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    async with serving_http(it.client if has_root else bare, Terms(), "127.0.0.1", 0) as url:

        async def status(key):
            http = await it.api.bearing(key.token)
            answer = await http.post(url, json=listing, headers={"accept": "application/json"})
            return answer.status_code

        keys = [it.agent, it.new.key(it.agent.id), Key(it.agent.id, secrets.token_bytes(32))]
        assert await status(it.agent) == 200
        await rotate(it.client, 60_000)
        assert [await status(key) for key in keys] == [200, 200, 401]
