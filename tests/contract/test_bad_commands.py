import pytest

import remit
from remit.schemas.envelopes import Record
from remit.schemas.intents import Approve
from remit.schemas.keys import Key, Purpose
from remit.schemas.sending import command_for, signed
from tests.bank import Bank, bank_app


async def test_each_bad_command_is_refused_by_name_and_the_next_goes_through(start):
    client = await start(bank_app(bank := Bank()))
    link, bus = client.link, client.link.bus
    agent = await client.identity.key("agent", "support")

    def approval(key, actor):
        command = command_for("ticket", Approve("k", "b"), id="c", actor=actor, now_ms=link.clock())
        return signed(command, key, bus.namespace, bus.partitions)

    def raw(value):
        return Record(0, b"ticket", value, agent.sign(Purpose.COMMAND, bus.namespace, value))

    honest = approval(agent, agent.actor)
    records = [
        ("unsigned", Record(0, b"ticket", b"\xde\xad\xbe\xef", None)),
        ("unparseable", raw(b"\xde\xad\xbe\xef")),
        ("bad_signature", approval(Key(agent.id, bytes(32)), agent.actor)),
        ("bad_signature", approval(Key("human:lead:1", agent.secret), "human:lead")),
        ("wrong_actor", approval(agent, "human:lead")),
        ("misrouted", honest._replace(partition=1 - honest.partition)),
        ("oversized", raw(bytes(300_000))),
        ("only_humans_approve", honest),
    ]
    async with client.task("ticket", agent="support") as run:
        for number, (code, record) in enumerate(records):
            assert (await link.exchange(record)).decision.refusal == code
            await run.step(f"after-{number}").call("get_order", order_id="A1")
        with pytest.raises(remit.RefusalError, match=r"invalid_arguments: refund\.cents"):
            await run.step("refund").call("refund", order_id="A1", cents="five")
        await run.step("refund").call("refund", order_id="A1", cents=5)
    assert bank.amounts == [5]
