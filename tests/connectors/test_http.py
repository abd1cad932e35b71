import logging
import time
from email.utils import formatdate

import pytest
from aiohttp import web
from standardwebhooks import WebhookVerificationError

import remit
import remit.testing
from remit.apps.operation import InDoubt
from remit.connectors import Http, Secret
from remit.outbox.connectors import answers
from tests.connectors.endpoint import Endpoint, hang_up
from tests.connectors.support import PERMIT, closed_port, operation

TOKEN = "sk_live/4eC39HqLyjWDarjt"


async def test_every_attempt_has_the_same_key_and_a_signature_that_verifies(endpoint):
    http = Http(endpoint.url, signing=Secret("WEBHOOK_SECRET"))
    for attempt in (1, 2):
        assert await http.send(operation(attempt, "k1"), "POST", json={"to": "Zoë"}) == {"ok": True}
    names = ("Idempotency-Key", "webhook-id", "Remit-Attempt")
    sent = [[each.headers[name] for name in names] for each in endpoint.requests]
    assert sent == [["k1", "k1", "1"], ["k1", "k1", "2"]]
    assert endpoint.verified() == [{"to": "Zoë"}] * 2
    with pytest.raises(WebhookVerificationError):
        endpoint.verified(Endpoint().secret)


async def test_while_a_secret_is_replaced_both_verify(endpoint, monkeypatch):
    monkeypatch.setenv("BOTH", f"{(new := Endpoint().secret)} {endpoint.secret}\n")
    await Http(endpoint.url, signing=Secret("BOTH")).send(operation(), "POST", json=[1])
    assert endpoint.verified() == endpoint.verified(new) == [[1]]


@pytest.mark.parametrize(
    ("fate", "statuses"),
    [
        (remit.Refused, [301, 307, 308, 400, 403, 404, 410, 422]),
        (remit.Retry, [401, 407, 408, 421, 425, 429]),
        (InDoubt, [302, 303, 409, 500, 502, 503, 504]),
    ],
)
async def test_a_status_says_what_happened_and_no_redirect_is_followed(endpoint, fate, statuses):
    for status in statuses:
        endpoint.answers.append(web.Response(status=status, text="why", headers={"Location": "/b"}))
        with pytest.raises(fate, match=f"^HTTP {status}: why$"):
            await Http(endpoint.url).send(operation(), "POST")
    assert len(endpoint.requests) == len(statuses)


async def test_retry_after_is_read_in_seconds_or_as_a_date(endpoint):
    in_a_minute = formatdate(time.time() + 60, usegmt=True)
    for value, after_s in {"7": 7, in_a_minute: 60, "soon": 0, "-5": 0, "nan": 0}.items():
        endpoint.answers.append(web.Response(status=429, headers={"Retry-After": value}))
        with pytest.raises(remit.Retry) as retry:
            await Http(endpoint.url).send(operation(), "POST")
        assert retry.value.after == pytest.approx(after_s, rel=0.5)


async def test_a_request_that_never_left_is_retried():
    with closed_port() as port, pytest.raises(remit.Retry, match="Cannot connect"):
        await Http(f"http://127.0.0.1:{port}").send(operation(), "POST")


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
async def test_a_connection_lost_after_sending_is_a_doubt_and_nothing_is_resent(endpoint, method):
    endpoint.answers.append(hang_up)
    with pytest.raises(InDoubt):
        await Http(endpoint.url).send(operation(), method)
    assert len(endpoint.requests) == 1


async def test_a_success_is_one_whatever_its_body(endpoint, monkeypatch):
    async def cut_short(request):
        await web.StreamResponse(headers={"Content-Length": "9"}).prepare(request)
        request.transport.close()
        return web.Response()

    monkeypatch.setattr(answers, "MAX_BODY_BYTES", 2**20)
    bodies = (b"", b"<p>\xff", b"x" * 2**21)
    endpoint.answers.extend([*(web.Response(body=body) for body in bodies), cut_short])
    assert [await Http(endpoint.url).send(operation(), "POST") for _ in range(4)] == [
        "",
        "<p>\ufffd",
        "The body was longer than 1 MiB, and was not kept.",
        "The body could not be read: RemoteProtocolError.",
    ]


async def test_only_a_404_tells_a_probe_that_the_write_is_absent(endpoint):
    endpoint.answers.extend(web.Response(status=status) for status in (404, 204, 403))
    http = Http(endpoint.url)
    assert [await http.get("a"), await http.get("a")] == [None, ""]
    with pytest.raises(remit.Refused):
        await http.get("a")


async def test_arguments_stay_text_in_the_path_the_query_and_a_form(endpoint):
    http, odd = Http(f"{endpoint.url}/v1/?v=2", trailing_slash=True), "../a?b=c&d#é %2F"
    await http.send(operation(), "POST", "orders", odd, 7, query={"q": "x&v=3"}, form={"n": "a&b"})
    [sent] = endpoint.requests
    assert sent.path == "/v1/orders/..%2Fa%3Fb%3Dc%26d%23%C3%A9%20%252F/7/?v=2&q=x%26v%3D3"
    assert sent.body == b"n=a%26b"


@pytest.mark.parametrize(
    ("segment", "header"), [("..", ""), (".", ""), ("", ""), ("a", "x\r\nX-Admin: 1"), ("a", "é")]
)
async def test_what_cannot_be_sent_as_text_is_refused_unsent(endpoint, segment, header):
    with pytest.raises(remit.Refused):
        await Http(endpoint.url).send(operation(), "DELETE", "a", segment, headers={"N": header})
    assert endpoint.requests == []


async def test_a_secret_that_is_echoed_reaches_no_receipt_and_no_log(endpoint, monkeypatch, caplog):
    caplog.set_level(logging.WARNING, "aiohttp.access")  # the receiver's own
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("TOKEN", TOKEN)
    monkeypatch.setenv("HOOK", f"{endpoint.url}/hooks/T0k3nInThePathOfIt")
    http = Http(Secret("HOOK"), bearer=Secret("TOKEN"))
    app = remit.App("shop", policy=PERMIT)

    @app.external
    async def post(op: remit.Operation, /, status: int) -> object:
        echo = f'{{"saw": "{TOKEN}", "at": "/hooks/T0k3nInThePathOfIt"}}'
        endpoint.answers.append(web.Response(status=status, text=echo.replace("/", r"\/", 1)))
        return await http.send(op, "POST")

    async with remit.testing.runtime(app) as it, it.client.task("t", agent="a") as run:
        ended = [await run.step(f"s{n}").submit(post, status=n) for n in (200, 403, 500)]
        events = b"".join(record.value for partition in it._log.events for record in partition)
    assert [type(each) for each in ended] == [remit.Done, remit.Failed, remit.Ambiguous]
    assert ended[0].result == {"saw": "[secret]", "at": "/hooks/[secret]"}
    assert endpoint.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"
    assert events.count(b"[secret]") >= 6
    for part in ("4eC39HqLyjWDarjt", "T0k3nInThePathOfIt"):
        assert part.encode() not in events and part not in caplog.text


async def test_a_secret_that_is_missing_or_malformed_is_named_and_not_quoted(endpoint, monkeypatch):
    monkeypatch.setenv("ODD", "hunter2!")
    for http, complaint in [
        (Http(endpoint.url, bearer=Secret("UNSET_TOKEN")), "UNSET_TOKEN is not set"),
        (Http(endpoint.url, signing=Secret("ODD")), "ODD must be whsec_"),
        (Http(Secret("ODD")), "ODD must be an http or https URL"),
    ]:
        with pytest.raises(remit.Retry, match=complaint):
            await http.send(operation(), "POST")
    assert endpoint.requests == []


def test_a_credential_cannot_be_written_into_the_app():
    with pytest.raises(remit.RemitError, match="as Secret"):
        Http("https://pay.example", bearer=TOKEN)
    with pytest.raises(remit.RemitError, match="holds no password"):
        Http("https://me:hunter2@pay.example")
