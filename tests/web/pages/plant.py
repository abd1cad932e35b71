"""A second Remit, with five weeks of history, whose parts a test may stop, flush or freeze."""

import socket
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from types import SimpleNamespace
from unittest.mock import patch

import remit
from remit.infra.redis import LocalRedis
from remit.kernel.partition import ports
from remit.schemas.control import Limit
from tests.bank import POLICY as BANK_POLICY
from tests.bank import Bank, bank_app
from tests.cluster import eventually, fresh_settings, running, serving
from tests.web.pages.relay import LOOPBACK, relay_to

VOUCHERS = '@id("vouchers") @unattended permit (principal, action == Action::"voucher", resource)'
POLICY = f"{BANK_POLICY.read_text()}\n{VOUCHERS};\n"
WEEK_NS = 7 * 86_400 * 10**9
# Weeks ago, and each refund of that week. One above 5,000 waits for a human, and 13 fails its task.
HISTORY = {5: (6_000, 13), 3: (7_000, 100, 100, 100), 1: (200, 300)}


def app_of(bank, policy):
    app = bank_app(bank, policy, limits=[Limit("daily-refunds", 10**9, sum="cents", per="day")])

    @app.tools["refund"].undo
    async def take_back(op: remit.Operation, /, order_id: str, cents: int) -> None:
        await bank.pay(op.key, order_id, -cents)

    @app.external(limits=[Limit("one-voucher", 1)])
    async def voucher(code: str) -> None:
        bank.paid.append((code, "", 0))

    @app.verifier
    async def superstitious(claim: remit.Claim) -> remit.Verdict:
        return remit.Verdict(claim.summary != "13")

    return app


class Plant:
    """Only the `http` role goes through the relays `redis` and `kafka`."""

    def __init__(self, app, bank, settings):
        self.app, self.bank, self.settings = app, bank, settings
        self._projector = None

    async def start_projector(self):
        if self._projector is None:
            self._projector = AsyncExitStack()
            await self._projector.enter_async_context(serving(self.app, self.settings, "projector"))

    async def stop_projector(self):
        if self._projector:
            await self._projector.aclose()
            self._projector = None


@asynccontextmanager
async def running_plant(kafka, folder):
    async with AsyncExitStack() as stack:
        own_redis, bank = stack.enter_context(LocalRedis(folder / "redis")), Bank()
        (policy := folder / "plant.cedar").write_text(POLICY)
        settings = fresh_settings(kafka, own_redis.url, folder / "home")
        it = Plant(app_of(bank, policy), bank, settings)
        clock = SimpleNamespace(time_ns=lambda: time.time_ns() - clock.weeks * WEEK_NS)
        clock.weeks = max(HISTORY)
        with patch.object(ports, "time", clock):
            it.client = await stack.enter_async_context(running(it.app, settings))
            for clock.weeks, amounts in HISTORY.items():
                for number, cents in enumerate(amounts):
                    await _work(it.client, f"week-{clock.weeks}-{number}", cents)

        it.redis = await stack.enter_async_context(relay_to(f"{LOOPBACK}:{own_redis.port}"))
        it.kafka = await stack.enter_async_context(relay_to(kafka))
        with socket.create_server((LOOPBACK, 0)) as probe:
            port = probe.getsockname()[1]
        relayed = fresh_settings(
            f"{LOOPBACK}:{it.kafka.port}",
            f"redis://{LOOPBACK}:{it.redis.port}/0",
            settings.home,
            namespace=settings.namespace,
            root_secret=settings.root_secret,
            http_port=port,
        )
        await stack.enter_async_context(serving(it.app, relayed, "http"))
        it.address = f"http://{LOOPBACK}:{port}"
        stack.push_async_callback(it.stop_projector)
        yield it


async def _work(client, name, cents):
    async with client.task(name, agent="veteran") as run:
        step = run.step("refund")
        held = await step.submit("refund", order_id="A2", cents=cents)
        if cents > 5_000:
            await client.human("lead").approve(name, held.key, held.binding)
        await step.call("refund", order_id="A2", cents=cents)
        with suppress(remit.RemitError):
            await run.complete(str(cents))


async def once_indexed(page, path, *texts, within=""):
    """Load a Trust page until the history has caught up, and a section of it has these texts."""

    async def shows():
        await page.goto(path)
        sections = await page.locator("section, form", has_text=within).all_inner_texts()
        return all(text in "".join(sections) for text in texts)

    await eventually(shows)
