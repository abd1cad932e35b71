"""What receivers really answer, and what they really expect."""

import gzip
import zlib
from datetime import date
from decimal import Decimal
from enum import Enum

import pytest
from aiohttp import web

import remit
import remit.testing
from remit.apps.operation import InDoubt
from remit.connectors import Http
from remit.outbox.connectors import answers
from tests.connectors.support import PERMIT, operation

NOON = "Tue, 29 Dec 2020 12:00:00 GMT"
BODY = '{"to": "Zoë"}'


@pytest.mark.parametrize(
    ("status", "headers", "fate", "after"),
    [
        (403, {"Retry-After": "60"}, remit.Retry, 60),
        (413, {"Retry-After": "1.5"}, remit.Retry, 1.5),
        (400, {"Stripe-Should-Retry": "true"}, remit.Retry, 0),
        (401, {}, remit.Retry, 30),
        (429, {"Date": NOON, "Retry-After": "Tue Dec 29 12:02:00 2020"}, remit.Retry, 120),
        (503, {"Retry-After": "120"}, InDoubt, 120),
        (409, {"Retry-After": "5"}, InDoubt, 5),
    ],
)
async def test_a_receiver_says_how_long_to_wait(endpoint, status, headers, fate, after):
    endpoint.answers.append(web.Response(status=status, headers=headers))
    with pytest.raises(fate) as ended:
        await Http(endpoint.url).send(operation(), "POST")
    assert ended.value.after == after


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (gzip.compress(BODY.encode()), {"Content-Encoding": "GZIP"}),
        (zlib.compress(BODY.encode()), {"Content-Encoding": "deflate"}),
        (BODY.encode("latin-1"), {"Content-Type": "application/json; charset=ISO-8859-1"}),
        (BODY.encode("utf-8-sig"), {"Content-Type": "application/json; charset=nonsense"}),
    ],
    ids=["gzip", "deflate", "latin-1", "marked"],
)
async def test_a_body_is_read_as_its_headers_say(endpoint, body, headers):
    endpoint.answers.append(web.Response(body=body, headers=headers))
    assert await Http(endpoint.url).send(operation(), "POST") == {"to": "Zoë"}


@pytest.mark.parametrize(
    ("body", "coding", "why"),
    [
        (gzip.compress(b"x" * 2**21), "gzip", "longer than 1 MiB"),
        (b"not gzip", "gzip", "could not be read"),
        (b"\x0b\x01", "br", "coded as br"),
        (b"%PDF\0", "identity", "5 bytes that are not text"),
    ],
    ids=["swollen", "damaged", "brotli", "binary"],
)
async def test_a_write_outlives_an_unreadable_body_and_a_read_does_not(
    endpoint, monkeypatch, body, coding, why
):
    monkeypatch.setattr(answers, "MAX_BODY_BYTES", 2**20)
    for _ in range(2):
        endpoint.answers.append(web.Response(body=body, headers={"Content-Encoding": coding}))
    assert why in await Http(endpoint.url).send(operation(), "POST")
    with pytest.raises(remit.Retry, match=why):
        await Http(endpoint.url).get()


async def test_no_value_goes_out_as_its_repr(endpoint):
    kind = Enum("Kind", {"CARD": "card"}, type=str).CARD
    fields = {"a": {"b": [kind]}, "c": [1, True], "d": date(2026, 1, 2), "e": Decimal("1.50")}
    fields["unset"] = None
    await Http(endpoint.url).send(operation(), "POST", kind, form=fields, query=fields)
    [sent], spelt = endpoint.requests, "a%5Bb%5D%5B0%5D=card&c=1&c=true&d=2026-01-02&e=1.50"
    assert (sent.path, sent.body.decode()) == (f"/card?{spelt}", spelt)


@pytest.mark.parametrize(
    ("segment", "given"),
    [(None, {}), ("a", {"json": object()}), ("a", {"form": {"meta": {"a][b": 1}}})],
)
async def test_what_has_no_spelling_is_refused_unsent(endpoint, segment, given):
    with pytest.raises(remit.Refused):
        await Http(endpoint.url).send(operation(), "POST", segment, **given)
    assert endpoint.requests == []


async def test_a_header_in_another_case_is_not_sent_twice(endpoint):
    headers = {"idempotency-key": "mine", "user-agent": "shop"}
    await Http(endpoint.url).send(operation(key="k"), "POST", headers=headers)
    assert [endpoint.requests[0].headers.getall(name) for name in headers] == [["k"], ["shop"]]


async def test_a_write_in_doubt_is_resent_no_sooner_than_the_receiver_asks(endpoint):
    app = remit.App("shop", policy=PERMIT)

    @app.external(idempotent=True)
    async def pay(op: remit.Operation, /) -> dict:
        return await Http(endpoint.url).send(op, "POST")

    for status in (503, 429):  # the second meets a resend, so the doubt stands
        endpoint.answers.append(web.Response(status=status, headers={"Retry-After": "600"}))
    async with remit.testing.runtime(app) as it, it.client.task("t", agent="a") as run:
        await run.step("pay").submit(pay)
        for seconds, sent in [(500, 1), (200, 2), (400, 2), (200, 3)]:
            await it.advance(seconds)
            assert len(endpoint.requests) == sent
        assert await run.step("pay").call(pay) == {"ok": True}
