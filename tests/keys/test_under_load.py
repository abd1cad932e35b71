"""A rotation on real Kafka, by the steps of docs/keys.md, while agents never stop calling."""

import asyncio
import itertools
from collections import Counter
from contextlib import AsyncExitStack

import httpx
import pytest

import remit
from remit.projections.queries.views import Views
from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.operations import Executed
from tests.api.support import begin, refund, refusal
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import apply, eventually, serving
from tests.keys.support import free_port, with_new_secret, without_root

ACTORS = ("system:worker", "system:http", "agent:direct", "agent:topic", "agent:web")


class Load:
    """One agent on each route. Each call pays an amount of its own, and must succeed."""

    def __init__(self):
        self.done, self._amounts, self._agents = [], itertools.count(1), {}
        self._calls = Counter()

    async def run(self, name, agent):
        """It takes over from the agent of that name, once that has finished its call."""
        await self.stop(name)
        stop = asyncio.Event()
        self._agents[name] = stop, asyncio.create_task(agent(self._each_amount(name, stop)))

    def _each_amount(self, name, stop):
        while not stop.is_set():
            yield (amount := next(self._amounts))
            self.done.append(amount)
            self._calls[name] += 1

    async def stop(self, *names):
        for stop, task in filter(None, [self._agents.pop(name, None) for name in names]):
            stop.set()
            await task

    async def goes_on(self):
        wanted = {name: self._calls[name] + 3 for name in self._agents}
        tasks = [task for _, task in self._agents.values()]
        await eventually(
            lambda: (
                any(it.done() for it in tasks)
                or all(self._calls[n] >= c for n, c in wanted.items())
            )
        )
        for task in tasks:
            assert not task.done(), task.result()


def python_agent(settings, task):
    async def agent(amounts):
        async with remit.connect(settings) as client, client.task(task) as run:
            for it in amounts:
                step = run.step(f"s{it}")
                assert await step.call("refund", order_id=f"o{it}", cents=it) == f"paid {it}"
                await asyncio.sleep(0.02)

    return agent


def http_agent(http, run):
    async def agent(amounts):
        for it in amounts:
            answer = await refund(http, run, it, f"o{it}", f"s{it}")
            assert answer.json().get("result") == f"paid {it}", answer.text
            await asyncio.sleep(0.02)

    return agent


class AnyOrder(dict):
    def __contains__(self, _):
        return True

    def __missing__(self, _):
        return self.get("A1")


@pytest.mark.timeout(240)
async def test_a_rotation_under_load_fails_no_call_and_the_log_verifies_across_it(settings):
    bank, load, heard = Bank(), Load(), []
    bank.orders, app = AnyOrder(bank.orders), bank_app(bank, once_per="order_id", timeout=60)
    await apply(app, settings)
    old = settings.model_copy(update={"dev": False, "unsafe_no_fsync": True, "seal_every_s": 0.2})
    new = with_new_secret(old)
    tokens = {it: (await cli(old, "key", it, "--json"))["token"] for it in ACTORS}
    first_tokens, public_key = dict(tokens), (await cli(old, "secret", "public-key")).strip()
    reader = without_root(old, public_key=public_key)

    async with AsyncExitStack() as stack:
        roles = {}

        async def replace(role, given):
            """As a rolling deployment does: the new one is ready before the old one stops."""
            before, roles[role] = roles.get(role), await stack.enter_async_context(AsyncExitStack())
            await roles[role].enter_async_context(serving(app, given, role))
            return before or AsyncExitStack()

        async def new_decider(given, home):
            given = given.model_copy(update={"home": given.home / home, "blobs": old.blobs_url})
            await (await replace("decider", given)).aclose()

        async def web(port, token):
            headers, url = {"Authorization": f"Bearer {token}"}, f"http://127.0.0.1:{port}"
            http = httpx.AsyncClient(base_url=url, headers=headers, timeout=90, trust_env=False)
            return await stack.enter_async_context(http)

        async def deploy_tokens(run=None):
            await (await replace("outbox", without_root(old, key=tokens["system:worker"]))).aclose()
            service = without_root(old, http_key=tokens["system:http"], http_port=free_port())
            last = await replace("http", service)
            http = await web(service.http_port, tokens["agent:web"])
            await load.run("web", http_agent(http, run := run or await begin(http, "web")))
            await last.aclose()
            direct = without_root(old, key=tokens["agent:direct"])
            topic = without_root(reader, key=tokens["agent:topic"], direct=False)
            await load.run("direct", python_agent(direct, "direct"))
            await load.run("topic", python_agent(topic, "topic"))
            await load.goes_on()
            return service.http_port, run

        async def subscribe():
            async with remit.connect(reader) as client:
                async for each in client.subscribe(types=[Executed]):
                    heard.append(each.id)

        await new_decider(old, "first")
        await replace("projector", reader)
        stack.callback((subscriber := asyncio.create_task(subscribe())).cancel)
        first_port, run = await deploy_tokens()
        stack.push_async_callback(load.stop, "direct", "topic", "web")

        early = await cli(new, "secret", "rotate", "--window", "1h", code=1)
        assert "a decider does not have the new secret" in " ".join(early.split())
        await new_decider(new, "second")
        await load.goes_on()
        assert (await cli(new, "secret", "rotate", "--window", "1h", "--json"))["number"] == 2
        await load.goes_on()
        late = (await cli(new, "secret", "status", "--json"))["keys_to_renew"]
        assert late == sorted(f"{actor}:1" for actor in ACTORS)

        for actor in ACTORS:
            tokens[actor] = (await cli(new, "key", "renew", f"{actor}:1", "--json"))["token"]
        by_old_replica = await web(first_port, tokens["agent:web"])
        assert (await by_old_replica.get("/v1/sessions/web")).status_code == 200
        port, _ = await deploy_tokens(run)  # the run that began over HTTP goes on
        assert (await cli(new, "secret", "status", "--json"))["keys_to_renew"] == []
        await cli(new, "secret", "retire")
        await load.goes_on()
        await new_decider(new, "third")  # on an empty disk, so it replays across the cut-over
        await load.goes_on()
        await load.stop("direct", "topic", "web")

        retired = await web(port, first_tokens["agent:web"])
        assert refusal(await retired.get("/v1/sessions/web")) == (401, "grant_expired")
        for direct in (True, False):
            with pytest.raises(RefusalError, match="remit key renew agent:direct:1"):
                given = without_root(old, key=first_tokens["agent:direct"], direct=direct)
                await python_agent(given, "late")([4_999])
        with pytest.raises(remit.Denied, match="once-per"):  # the first order, before the rotation
            await python_agent(without_root(old, key=tokens["agent:direct"]), "again")([1])

        assert sorted(bank.amounts) == sorted(load.done)
        await eventually(lambda: subscriber.done() or len(set(heard)) == len(load.done))
        assert not subscriber.done(), subscriber.result()
        async with Views(reader) as views:
            await views.catch_up()
            totals = [(await views.operations(it)).total for it in ("direct", "topic", "web")]
        assert sum(totals) == len(load.done)

    report = await cli(new, "verify", "--json")
    assert (report["effects"], report["sealed"]) == (len(load.done), report["decisions"])
    assert not [each for each in report["unchecked"] if "control records" in each]
    with pytest.raises(RemitError, match="has rotated to root secret 2"):
        await stack.enter_async_context(serving(app, old, "decider"))
    with pytest.raises(RemitError, match="REMIT_OLD_ROOT_SECRETS must list"):
        only_new = new.model_copy(update={"old_root_secrets": None})
        await stack.enter_async_context(serving(app, only_new, "decider"))
