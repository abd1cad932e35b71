"""The TypeScript client, in Node.js, against every role on Kafka and Redis."""

import asyncio
import json
import os
import socket
from contextlib import asynccontextmanager, suppress

import jsonschema_rs
import pytest

from tests.api.support import served_on_kafka
from tests.api.typescript import build
from tests.bank import POLICY, bank_app
from tests.cluster import running, serving


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return build(tmp_path_factory.mktemp("typescript"))


@pytest.fixture
def app(bank, tmp_path):
    wires = '@id("wires") @unattended permit (principal, action == Action::"wire", resource);'
    (policy := tmp_path / "bank.cedar").write_text(POLICY.read_text() + wires)
    app = bank_app(bank, policy)

    @app.external
    async def wire() -> None:
        raise ConnectionResetError

    @app.handler(agent="billing", accepts=["support"])
    async def echo(run):
        await run.complete(run.input)

    return app


async def environment_for(client, address):
    agent = await client.governor.issue("agent:support")
    human = await client.governor.issue("human:sam", roles=["supervisor"])
    keys = {"REMIT_KEY": agent.token, "HUMAN_KEY": human.token}
    return {"PATH": os.environ["PATH"], "REMIT_URL": address, **keys}


@asynccontextmanager
async def node(env, *arguments):
    process = await asyncio.create_subprocess_exec("node", *arguments, env=env, stdout=-1)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def run_to_its_end(env, program):
    async with node(env, program) as process:
        printed, _ = await process.communicate()
    assert process.returncode == 0, printed.decode()
    return printed.decode()


async def test_the_page_and_the_clients_own_tests_run(programs, app, bank, settings):
    async with served_on_kafka(app, settings) as api:
        env = await environment_for(api.client, api.address)
        for _ in range(2):
            assert (await run_to_its_end(env, programs / "page.js")).startswith("paid 9000 ")
        assert bank.amounts[1:] == [9000, 40]
        await run_to_its_end(env, programs / "client.test.js")
        assert bank.amounts[3:] == [1]

        sam = await api.bearing(env["HUMAN_KEY"])
        document = (await sam.get("/openapi.json")).json()
        for path in ("/v1/sessions", "/v1/operations", "/v1/inbox"):
            answer = document["paths"][path]["get"]["responses"]["200"]["content"]
            schema = answer["application/json"]["schema"] | {"components": document["components"]}
            page = (await sam.get(path, params={"session": "unhappy"})).json()
            jsonschema_rs.validate(schema, page)
            assert page["items"] and not jsonschema_rs.is_valid(schema, page | {"items": [{}]})


async def test_each_refund_is_paid_once_through_a_kill_a_rerun_and_a_servers_restart(
    programs, app, bank, settings
):
    small, large = (["refund", {"order_id": "A2", "cents": cents}] for cents in (5, 9000))
    first_model = [[small, small, ["refund", {"cents": "many"}]], [large]]
    bank.faults.append(("after", ConnectionResetError()))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        settings = settings.model_copy(update={"http_port": probe.getsockname()[1]})

    async with running(app, settings) as client:
        env = await environment_for(client, f"http://127.0.0.1:{settings.http_port}")
        first_run = node(env, programs / "agent.js", json.dumps(first_model))
        async with serving(app, settings, "http"), first_run as agent:
            held = json.loads(await agent.stdout.readline())
        assert (held["roles"], bank.amounts) == (["supervisor"], [5])

        # This model has only its last words to say, so the rest must come from the journal.
        async with node(env, programs / "agent.js", '["All done."]') as agent:
            async with serving(app, settings, "http"):
                assert json.loads(await agent.stdout.readline())["key"] == held["key"]
            async with serving(app, settings, "http"):
                edited = {"order_id": "A2", "cents": 8000}
                sam = client.using(env["HUMAN_KEY"]).human()
                await sam.approve("ticket", held["key"], held["binding"], args=edited)
                ended = json.loads(await agent.stdout.readline())

    assert bank.amounts == [5, 8000]
    assert (ended["text"], ended["passed"], ended["spent"]["tokens"]) == ("All done.", True, 30)
    paid, repeated, misfit, changed = ended["told"]
    assert (paid, repeated) == (
        "paid 5",
        "This same call was made before, and was not sent again. paid 5",
    )
    assert misfit.startswith("It was not tried: ")
    assert changed.startswith("A human changed") and changed.endswith("paid 8000")
