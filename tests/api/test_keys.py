import re

from remit.schemas.keys import Keyring
from tests.api.support import refusal, served
from tests.bank import bank_app

OPEN = re.compile(r"/health$|/registry/")


async def test_every_route_but_health_and_the_registry_needs_a_key(api):
    stranger = await api.bearing(None)
    paths = api.service.openapi()["paths"] | {"/openapi.json": ["get"]}
    routes = [(verb, path) for path in paths for verb in paths[path] if not OPEN.match(path)]
    assert len(routes) > 1
    for verb, path in routes:
        answer = await stranger.request(verb, re.sub(r"{\w+}", "x", path), content="{")
        assert refusal(answer) == (401, "unsigned"), path
    assert (await stranger.get("/health")).json() == {"status": "ok"}
    assert (await stranger.get("/docs")).status_code == 404


async def test_a_key_reads_the_openapi_document_and_its_own_grant(api):
    agent = await api.as_("agent:support", tools=["get_*"])
    assert "/v1/me" in (await agent.get("/openapi.json")).json()["paths"]
    me = (await agent.get("/v1/me")).json()
    assert (me["actor"], me["tools"]) == ("agent:support", ["get_*"])


async def test_a_key_from_another_root_secret_is_refused(api):
    real = await api.client.governor.issue("agent:support")
    foreign = await api.bearing(Keyring("x" * 32, "remit").key(real.id).token)
    assert refusal(await foreign.get("/v1/me")) == (401, "bad_signature")


async def test_a_revoked_key_is_refused_on_its_next_request(api):
    agent = await api.as_("agent:support")
    assert (await agent.get("/v1/me")).status_code == 200
    await api.client.human("admin").revoke("agent:support:1")
    assert refusal(await agent.get("/v1/me")) == (401, "key_revoked")


async def test_an_expired_key_is_refused(api):
    agent = await api.as_("agent:support", expires_ms=api.client.link.clock() + 600_000)
    assert (await agent.get("/v1/me")).status_code == 200
    await api.runtime.advance(601)
    assert refusal(await agent.get("/v1/me")) == (401, "grant_expired")


async def test_a_key_past_its_rate_is_refused_and_other_keys_are_not(bank, monkeypatch):
    monkeypatch.setattr("remit.testing.wall_clock", lambda: 1_800_000_000_000)
    async with served(bank_app(bank), http_rate=3) as api:
        eager, calm = await api.as_("agent:eager"), await api.as_("agent:calm")
        answers = [await eager.get("/v1/me") for _ in range(4)]
        assert [answer.status_code for answer in answers] == [200, 200, 200, 429]
        assert answers[-1].headers["retry-after"] == "1"
        assert (await calm.get("/v1/me")).status_code == 200
        await api.runtime.advance(1)
        assert (await eager.get("/v1/me")).status_code == 200
