"""A real SMTP server that keeps what it is sent, and answers as it is told."""

import asyncio
from contextlib import asynccontextmanager
from email import message_from_bytes, policy

from aiosmtpd.smtp import SMTP, AuthResult

PASSWORD = "correct-horse"


class Mailbox:
    def __init__(self):
        self.port, self.mails = 0, []
        self.answer = "250 OK"  # None takes the mail, then hangs up

    async def handle_RCPT(self, server, session, envelope, address, options):
        if answer := {"gone": "550 No such user", "full": "452 Full"}.get(address.split("@")[0]):
            return answer
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.answer in (None, "250 OK"):
            mail = message_from_bytes(envelope.content, policy=policy.default)
            self.mails.append((envelope.rcpt_tos, mail))
        if self.answer is None:
            server.transport.abort()
        return self.answer or "250 OK"


def check_password(server, session, envelope, mechanism, given):
    if (password := given.password.decode()) == PASSWORD:
        return AuthResult(success=True)
    return AuthResult(success=False, handled=False, message=f"535 {password} is wrong")


@asynccontextmanager
async def mail_server(tls=None):
    mailbox = Mailbox()

    def session():
        return SMTP(mailbox, hostname="localhost", tls_context=tls, authenticator=check_password)

    server = await asyncio.get_running_loop().create_server(session, "127.0.0.1", 0)
    mailbox.port = server.sockets[0].getsockname()[1]
    try:
        yield mailbox
    finally:
        server.close()
