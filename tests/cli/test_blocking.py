"""The blocking client, in front of the runtime in memory."""

import inspect
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import pytest

import remit
import remit.testing
from remit.streams.client.blocking import blocking
from remit.streams.client.run import Run
from remit.streams.client.supervisor import Supervisor
from remit.streams.client.trail import Trail
from tests.bank import Bank, Order, bank_app


@asynccontextmanager
async def in_memory(bank):
    async with remit.testing.runtime(bank_app(bank)) as runtime:
        yield runtime.client


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def client(bank):
    with blocking(in_memory(bank)) as client:
        yield client


@pytest.fixture
def run(client):
    with client.task("ticket", agent="support") as run:
        yield run


def test_threads_share_one_client_and_each_step_pays_once(client, bank):
    def handle(cents):
        with client.task(f"ticket-{cents}", agent="support") as run:
            step = run.step("refund")
            return [step.call("refund", order_id="A1", cents=cents) for _ in range(2)]

    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(handle, range(1, 17)))
    assert results == [[f"paid {cents}"] * 2 for cents in range(1, 17)]
    assert sorted(bank.amounts) == list(range(1, 17))


def test_outcomes_are_raised_as_they_are_in_async_code(run):
    with pytest.raises(remit.Failed, match="no such order"):
        run.step("look-up").call("get_order", order_id="Z9")


def test_a_record_is_made_once_on_the_callers_thread_and_keeps_its_type(run):
    threads = []

    def make() -> Order:
        threads.append(threading.current_thread())
        return Order(**run.step("look-up").call("get_order", order_id="A1"))

    assert [run.record("order", make) for _ in range(2)] == [Order(owner="c1", cents=4_000)] * 2
    assert threads == [threading.current_thread()]


def test_a_record_that_raises_journals_nothing(run):
    with pytest.raises(ZeroDivisionError):
        run.record("reply", lambda: 1 / 0)
    assert run.record("reply", lambda: "second") == "second"


def test_ctrl_c_ends_the_wait_and_not_the_operation(client, run, bank):
    step, large = run.step("refund"), {"order_id": "A2", "cents": 90_000}
    held = step.submit("refund", **large)
    ctrl_c = threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        step.call("refund", **large)

    client.human("sam").approve("ticket", held.key, held.binding)
    assert step.call("refund", **large) == "paid 90000"
    assert bank.amounts == [90_000]


def test_closing_the_client_frees_a_thread_that_waits_for_a_human(bank):
    is_held = threading.Event()

    def wait_for_approval(client):
        with client.task("ticket", agent="support") as run:
            run.step("refund").submit("refund", order_id="A2", cents=90_000)
            is_held.set()
            run.step("refund").call("refund", order_id="A2", cents=90_000)

    with ThreadPoolExecutor(1) as threads:
        with blocking(in_memory(bank)) as client:
            waiting = threads.submit(wait_for_approval, client)
            is_held.wait()
        with pytest.raises(remit.RemitError, match="closed"):
            waiting.result()


def test_a_method_added_to_the_async_client_needs_no_code_here(run, monkeypatch):
    async def double(self, number):
        return 2 * number

    async def count(self):
        for number in range(3):
            yield number

    monkeypatch.setattr(Run, "double", double, raising=False)
    monkeypatch.setattr(Run, "count", count, raising=False)
    assert (run.double(4), list(run.count())) == (8, [0, 1, 2])


@pytest.mark.parametrize("kind", [Supervisor, Trail])
def test_every_public_method_has_its_blocking_type(kind):
    public = [each for name, each in vars(kind).items() if not name.startswith("_")]
    untyped = [each.__name__ for each in public if "@twinned" not in inspect.getsource(each)]
    assert public and not untyped


def test_a_blocking_supervisor_dismisses_with_no_await(client):
    with pytest.raises(remit.RefusalError, match="unknown_operation"):
        client.human("sam").dismiss("ticket", "0" * 32)
