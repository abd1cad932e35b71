"""The examples in the manual run as they are printed."""

import ast
import hashlib
import hmac
import inspect
import json
import re

import pytest

import remit.testing
from remit.schemas import hashing
from remit.schemas.intents import Withdraw
from remit.schemas.keys import Key
from remit.schemas.sending import command_for, signed
from tests.cluster import ROOT
from tests.domain.wallet import deposit, wallet_app


def blocks(page, language="python"):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


async def run(source, names):
    ran = eval(compile(source, "page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.isawaitable(ran):
        await ran


async def test_the_http_example_refunds_once(api, bank):
    names = {"address": api.address, "key": (await api.client.governor.issue("agent:a")).token}
    for _ in range(2):
        await run(blocks("http.md")[0], names)
    assert bank.amounts == [40]


async def test_the_domain_example_gives_credit(tmp_path):
    (tmp_path / "credit.cedar").write_text(blocks("domain.md", "cedar")[0])
    (tmp_path / "shop.cedar").touch()
    defining, calling = blocks("domain.md")
    await run(defining, names := {"__file__": tmp_path / "shop.py"})
    async with remit.testing.runtime(names["app"]) as runtime:
        await run(calling, names | {"client": runtime.client})
        assert runtime.open(runtime.events("customer-7", "DomainAdvanced")[0].state)["cents"] == 500


async def test_the_subscriber_example_hears_a_receipt():
    async def send_receipt(_, session, result):
        raise EOFError(session, result)

    async with remit.testing.runtime(wallet_app()) as runtime:
        await deposit(runtime.client, "w", 5)
        names = {"client": runtime.client, "send_receipt": send_receipt}
        with pytest.raises(EOFError, match="'w', 1"):
            await run(blocks("subscribers.md")[0], names)


def test_the_vectors_are_what_remit_writes_and_what_the_pages_words_give():
    vectors = json.loads(blocks("wire-protocol.md", "json")[0])
    key, task = Key.parse(vectors["token"]), "ticket-4711"
    operation = hashing.operation_key("remit", task, "support", task, "refund")
    command = command_for(task, Withdraw(operation), id="c1", actor=key.actor, now_ms=18 * 10**11)
    record = signed(command, key, "remit", 12)
    arguments = hashing.canonical({"order_id": "Ä1", "cents": 40.0})
    assert vectors == {
        "token": key.token,
        "partition": record.partition,
        "operation_key": operation,
        "body": command.body.hex(),
        "command": record.value.hex(),
        "signature": record.signature.decode(),
        "command_digest": hashlib.sha256(record.value).hexdigest(),
        "canonical_json": arguments.decode(),
        "payload_digest": hashlib.sha256(arguments).hexdigest(),
    }

    def joined(*parts):
        return b"".join(len(part).to_bytes(4, "big") + part for part in parts)

    mac = hmac.digest(b"\xab" * 32, joined(b"remit.command", b"remit", record.value), "sha256")
    assert vectors["signature"] == f"hmac-sha256 agent:support:1 {mac.hex()}"
    named = joined(*b"remit.operation remit ticket-4711 support ticket-4711 refund".split())
    assert operation == hashlib.sha256(named).digest()[:16].hex()
