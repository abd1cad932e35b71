from contextlib import contextmanager

import pytest

import remit

TICKET = {"session": "ticket", "task": "ticket", "agent": "support"}


def ticket(runtime, **terms):
    return runtime.client.task("ticket", agent="support", **terms)


def pay(run, step, cents=1, order_id="A1", **how):
    return run.step(step, **how).call("refund", order_id=order_id, cents=cents)


def look(run, step, order_id="A1"):
    return run.step(step).call("get_order", order_id=order_id)


@contextmanager
def stopped_by(cause, match=None):
    with pytest.raises(remit.Stopped, match=match) as stopped:
        yield
    assert stopped.value.cause == cause
