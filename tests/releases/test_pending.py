"""A release while calls wait. Each app notes which version's code paid what."""

import pytest

import remit
from tests.releases.payables import losses

POLICY = """@id("managers") permit (principal, action == Action::"pay", resource)
when {{ {} <= 900 && context.approvals.containsAll(["manager", "finance"]) }};"""


class Releases:
    def __init__(self, path):
        self.path, self.paid = path, []

    def app(self, reads):
        policy = self.path / f"{reads}.cedar"
        policy.write_text(POLICY.format(reads))
        return remit.App("payables", policy=policy)

    def first(self, app=None, **options):
        app = app or self.app("context.args.cents")

        @app.external(once_per="invoice", cost="cents", **options)
        async def pay(invoice: str, cents: int, memo: str = "thanks") -> None:
            self.paid.append((1, invoice, cents, memo))

        return app

    def renamed(self, **options):
        app = self.app("context.args.amount")
        app.renamed("field", "cents", to="amount")
        app.renamed("field", "invoice", to="bill")

        @app.external(once_per="bill", **options)
        async def pay(bill: str, amount: int, memo: str = "", express: bool = False) -> None:
            self.paid.append((2, bill, amount, memo))

        return app

    def retyped(self):
        app = self.app("context.cost")

        @app.external(once_per="invoice", cost="cents")
        async def pay(invoice: str, cents: int, account: int) -> None:
            self.paid.append((3, invoice))

        return app


@pytest.fixture
def releases(tmp_path):
    return Releases(tmp_path)


async def submit(runtime, session="one", **args):
    async with runtime.client.task(session, agent="clerk") as run:
        return await run.step("pay").submit("pay", **args or {"invoice": "A", "cents": 5})


async def approve(runtime, pending, *roles, **edit):
    for role in roles:
        binding = runtime.events("one", "Held")[-1].binding
        await runtime.client.human(role).approve("one", pending.key, binding, role=role, **edit)
        await runtime.advance()


@pytest.mark.parametrize("wait_s", [0, 5 * 3600])
async def test_an_argument_is_renamed_between_two_approvals(start, releases, wait_s):
    runtime = await start(releases.first())
    pending = await submit(runtime)
    await approve(runtime, pending, "manager")
    await runtime.restart(releases.renamed())
    await runtime.advance(wait_s)
    await runtime.client.human("fay").approve("one", pending.key, pending.binding, role="finance")
    await runtime.advance()
    assert releases.paid == [(2, "A", 5, "thanks")]

    for rerun in ({"invoice": "A", "cents": 5}, {"bill": "A", "amount": 5, "memo": "thanks"}):
        assert isinstance(await submit(runtime, **rerun), remit.Done)
    assert len(releases.paid) == 1


async def test_an_approved_call_goes_to_the_new_worker(start, releases):
    runtime = await start(releases.first())
    await runtime.client.human("lead").halt()
    await approve(runtime, await submit(runtime), "manager", "finance")
    await runtime.restart(releases.renamed())
    await runtime.client.human("lead").resume()
    await runtime.advance(1)
    assert (releases.paid, runtime.inbox()) == ([(2, "A", 5, "thanks")], [])


async def test_an_edit_on_the_old_card_is_upcast_and_judged(start, releases):
    runtime = await start(releases.first())
    pending = await submit(runtime)
    await runtime.restart(releases.renamed())
    with pytest.raises(remit.RefusalError, match="forbid"):
        await approve(runtime, pending, "manager", args={"invoice": "A", "cents": 901})
    await approve(runtime, pending, "manager", args={"invoice": "A", "cents": 4})
    await approve(runtime, pending, "finance")
    assert releases.paid == [(2, "A", 4, "thanks")]


async def test_a_rerun_may_give_a_new_default_and_nothing_else(start, releases):
    runtime = await start(releases.first())
    await approve(runtime, await submit(runtime), "manager", "finance")
    await runtime.restart(releases.renamed())
    same = {"bill": "A", "amount": 5, "memo": "thanks", "express": False}
    assert isinstance(await submit(runtime, **same), remit.Done)
    for other in ({"express": True}, {"amount": 6}, {"cents": 6}):
        with pytest.raises(remit.RefusalError, match="key_conflict"):
            await submit(runtime, **same | other)


async def test_a_new_label_takes_over_only_when_it_says_so(start, releases):
    runtime = await start(releases.first(version="1"))
    pending = await submit(runtime)
    with pytest.raises(remit.RemitError, match=r'upcasts=\["1"\]'):
        await runtime.restart(releases.renamed(version="2"))
    await runtime.restart(releases.renamed(version="2", upcasts=["1"]))
    await approve(runtime, pending, "manager", "finance")
    assert releases.paid == [(2, "A", 5, "thanks")]


async def test_a_retired_version_finishes_its_own_calls(start, releases):
    runtime = await start(releases.first())
    pending = await submit(runtime)
    lost = {"work:pay": {"operations pending": 1}}
    assert await losses(runtime, releases.retyped()) == lost
    await runtime.restart(releases.first(releases.retyped(), retired=True))
    assert await losses(runtime, releases.retyped()) == lost
    await approve(runtime, pending, "manager", "finance")
    assert releases.paid == [(1, "A", 5, "thanks")]


async def test_a_call_with_no_worker_is_in_the_inbox_at_once(start, releases):
    runtime = await start(releases.first())
    pending = await submit(runtime)
    await runtime.restart(releases.retyped(), accept_losses=["work:pay"])
    await approve(runtime, pending, "manager", "finance")
    assert [(it.kind, it.cause) for it in runtime.inbox()] == [("escalated", "no_worker")]
    await runtime.restart(releases.first(releases.retyped(), retired=True))
    await runtime.advance()
    assert (len(releases.paid), runtime.inbox()) == (1, [])
