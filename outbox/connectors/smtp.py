"""SMTP. A mail server cannot be asked what it has taken, so a mail is sent at most once."""

import asyncio
from collections.abc import Sequence
from contextlib import closing, suppress
from email.errors import MessageError
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, parseaddr
from typing import Literal

import aiosmtplib

from remit.apps.operation import Operation, Retry
from remit.kernel.tools import Refused
from remit.outbox.connectors.secrets import MENDING_S, Revealed, Secret, require_secret, revealing
from remit.schemas.errors import RemitError
from remit.streams.tls import trusting

_REPLY_TIMEOUT_S = 300  # as RFC 5321 asks; the tool's own time-out usually comes first
_SIGN_IN_FIRST, _TOO_MANY_RECIPIENTS = 530, 552


class Smtp:
    def __init__(
        self,
        host: str,
        port: int = 587,
        *,
        sender: str,
        user: str | None = None,
        password: Secret | None = None,
        security: Literal["starttls", "tls", "none"] = "starttls",
    ) -> None:
        require_secret("password", password)
        if security not in ("starttls", "tls", "none") or (user is None) != (password is None):
            raise RemitError("Smtp takes a user with a password, and starttls, tls or none.")
        self._host, self._port, self._security = host, port, security
        self._user, self._password = user, password
        name, address = parseaddr(sender)
        self._sender = checked_address(address, name)

    async def send(self, op: Operation, *, to: str | Sequence[str], subject: str, text: str) -> str:
        """Send to every address or to none. Return the Message-ID, which holds the key."""
        recipients = [checked_address(it) for it in ([to] if isinstance(to, str) else to)]
        if not recipients:
            raise Refused("The mail has no recipient.")
        message = EmailMessage(SMTP.clone(cte_type="7bit"))
        message["From"], message["To"] = self._sender, recipients
        message["Subject"] = " ".join(subject.split())
        message["Date"] = formatdate(usegmt=True)
        message["Message-ID"] = message_id = f"<{op.key}@{self._sender.domain}>"
        message.set_content(text)
        content = message.as_bytes()

        server = aiosmtplib.SMTP(
            hostname=self._host,
            port=self._port,
            use_tls=self._security == "tls",
            start_tls=self._security == "starttls",
            timeout=_REPLY_TIMEOUT_S,
            tls_context=await asyncio.to_thread(trusting),
        )
        with revealing() as revealed, closing(server):
            try:
                await self._announce(server, revealed, recipients)
            except (aiosmtplib.SMTPException, OSError) as error:
                raise _not_sent(error) from None
            except asyncio.CancelledError:  # the tool's time is up, which would leave a doubt
                raise Retry(f"{self._host} was too slow, and was sent no mail.") from None
            try:
                await server.data(content, timeout=None)
            except aiosmtplib.SMTPDataError as error:
                raise (_not_sent(error) if error.code >= 400 else error) from None
            with suppress(aiosmtplib.SMTPException, OSError):
                await server.quit(timeout=0.25)
        return message_id

    async def _announce(
        self, server: aiosmtplib.SMTP, revealed: Revealed, to: list[Address]
    ) -> None:
        password = revealed.value(self._password or "")
        await server.connect()
        if self._user:
            await server.login(self._user, password)
        await server.mail(self._sender.addr_spec)
        for recipient in to:
            await server.rcpt(recipient.addr_spec)


def checked_address(text: str, name: str = "") -> Address:
    """Exactly one mailbox, so that an argument cannot add a recipient or a header."""
    with suppress(MessageError, ValueError, IndexError):
        if text.isascii() and text.isprintable():
            address = Address(name, addr_spec=text.strip())
            if address.domain:
                return address
    raise Refused(f"{text[:80]!r} is not one e-mail address.")


def _not_sent(error: Exception) -> RemitError:
    """Only a 5xx about this mail is final. One about the greeting, login or sender is not."""
    if not isinstance(error, aiosmtplib.SMTPResponseException):
        return Retry(str(error))
    said = f"SMTP {error.code}: {error.message}"
    is_recipient = isinstance(error, aiosmtplib.SMTPRecipientRefused)
    if error.code < 500 or (is_recipient and error.code == _TOO_MANY_RECIPIENTS):
        return Retry(said)
    if error.code != _SIGN_IN_FIRST and (
        is_recipient or isinstance(error, aiosmtplib.SMTPDataError)
    ):
        return Refused(said)
    return Retry(said, after=MENDING_S)
