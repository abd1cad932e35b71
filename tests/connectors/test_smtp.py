import asyncio
import ssl

import pytest
import trustme
from aiosmtpd.smtp import SMTP

import remit
import remit.testing
from remit.connectors import Secret, Smtp
from tests.connectors.mailbox import PASSWORD, mail_server
from tests.connectors.support import PERMIT, closed_port, operation

MAIL = {"to": "ana@example.com", "subject": "Refund", "text": "Done."}


@pytest.fixture
async def mailbox():
    async with mail_server() as it:
        yield it


def smtp(port, **options):
    return Smtp(
        "127.0.0.1", port, sender="Shop <shop@example.com>", **{"security": "none"} | options
    )


async def test_a_mail_carries_its_key_and_its_arguments_stay_text(mailbox):
    odd = {"subject": "Für Sie\r\nBcc: eve@example.com", "text": "a\n.\nQUIT\né"}
    sent = await smtp(mailbox.port).send(operation(key="k1"), **MAIL | odd)
    [(recipients, mail)] = mailbox.mails
    assert sent == mail["Message-ID"] == "<k1@example.com>"
    assert (recipients, mail["Bcc"]) == (["ana@example.com"], None)
    assert mail["Subject"] == "Für Sie Bcc: eve@example.com"
    assert mail.get_content().splitlines() == ["a", ".", "QUIT", "é"]


@pytest.mark.parametrize(
    "to", ["", "ana", "a@", "a@example.com, e@example.com", "a@example.com>\r\nRCPT TO:<e@x", []]
)
async def test_an_address_is_exactly_one_mailbox(mailbox, to):
    with pytest.raises(remit.Refused):
        await smtp(mailbox.port).send(operation(), **MAIL | {"to": to})
    assert mailbox.mails == []


@pytest.mark.parametrize(
    ("other", "answer", "fate"),
    [
        ("gone", "250 OK", remit.Refused),
        ("full", "250 OK", remit.Retry),
        ("bo", "554 Spam", remit.Refused),
        ("bo", "530 Sign in first", remit.Retry),
        ("bo", "451 Later", remit.Retry),
    ],
)
async def test_a_mail_that_is_turned_away_reaches_nobody(mailbox, other, answer, fate):
    mailbox.answer, to = answer, [MAIL["to"], f"{other}@example.com"]
    with pytest.raises(fate, match=r"SMTP \d{3}"):
        await smtp(mailbox.port).send(operation(), **MAIL | {"to": to})
    assert mailbox.mails == []


async def test_a_server_that_is_down_or_offers_no_tls_is_sent_nothing(mailbox):
    with closed_port() as port:
        for sender in (smtp(port), smtp(mailbox.port, security="starttls")):
            with pytest.raises(remit.Retry):
                await sender.send(operation(), **MAIL)
    assert mailbox.mails == []


async def test_a_password_goes_only_to_a_trusted_server_and_is_never_quoted(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with mail_server(tls) as mailbox:
        sender = smtp(mailbox.port, security="starttls", user="shop", password=Secret("SMTP"))
        monkeypatch.setenv("SMTP", "hunter2")
        with pytest.raises(remit.Retry, match="CERTIFICATE_VERIFY_FAILED"):
            await sender.send(operation(), **MAIL)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        with pytest.raises(remit.Retry, match=r"535: \[secret\] is wrong"):
            await sender.send(operation(), **MAIL)
        monkeypatch.setenv("SMTP", PASSWORD)
        await sender.send(operation(), **MAIL)
    assert len(mailbox.mails) == 1


async def test_a_mail_of_unknown_fate_is_never_sent_again(mailbox):
    mailbox.answer, app = None, remit.App("shop", policy=PERMIT)

    @app.external
    async def mail(op: remit.Operation, /) -> str:
        return await smtp(mailbox.port).send(op, **MAIL)

    async with remit.testing.runtime(app) as it:
        for _ in range(2):
            async with it.client.task("t", agent="a") as run:
                with pytest.raises(remit.Ambiguous):
                    await run.step("mail").call(mail)
            await it.advance(86_400)
    assert len(mailbox.mails) == 1


@pytest.mark.parametrize("greeting", [b"", b"554 No service here\r\n"])
async def test_a_server_that_greets_late_or_rudely_leaves_no_doubt(greeting):
    async def greet(reader, writer):
        writer.write(greeting)
        await reader.read()
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        with pytest.raises(remit.Retry, match="554" if greeting else "too slow"):
            async with asyncio.timeout(None if greeting else 0.2):
                await smtp(server.sockets[0].getsockname()[1]).send(operation(), **MAIL)


async def test_a_slow_greeting_is_waited_for(mailbox, monkeypatch):
    loop, greet = asyncio.get_running_loop(), SMTP._handle_client
    clock = loop.time

    async def greet_in_a_minute(server):
        await asyncio.sleep(0.05)  # by when the client's timer is set
        monkeypatch.setattr(loop, "time", lambda: clock() + 60)
        await asyncio.sleep(0.01)
        await greet(server)

    monkeypatch.setattr(SMTP, "_handle_client", greet_in_a_minute)
    await smtp(mailbox.port).send(operation(), **MAIL)
    assert len(mailbox.mails) == 1
