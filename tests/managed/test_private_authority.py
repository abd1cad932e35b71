"""A private authority's plain certificates, which Python 3.13 and later refuse by default."""

import ssl

import httpx
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

import remit
from remit.outbox.connectors import exchange
from remit.outbox.connectors.secrets import revealing
from remit.projections.engine import redis_clients
from remit.streams.direct.sockets import dial, listening
from remit.streams.settings import Settings
from tests.connectors.mailbox import mail_server
from tests.connectors.support import operation
from tests.connectors.test_smtp import MAIL, smtp
from tests.secured import SecuredRedis, make_certificates


@pytest.fixture
def trusted(tmp_path, monkeypatch):
    """A server's context, whose authority is among this machine's."""
    ca, certificate = make_certificates(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(ca))
    (context := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)).load_cert_chain(certificate)
    exchange._tls.cache_clear()
    yield context
    exchange._tls.cache_clear()


async def test_a_decider_is_trusted_by_its_own_authority_alone(tmp_path):
    async def hear(channel):
        await channel.receive()

    (ca, certificate), (other, _) = (make_certificates(tmp_path / it) for it in "ab")
    async with listening(Settings(direct_cert_file=certificate), hear) as address:
        async with dial(address, Settings(direct_ca_file=ca)):
            pass
        with pytest.raises(ssl.SSLCertVerificationError):
            async with dial(address, Settings(direct_ca_file=other)):
                pass


async def test_redis_is_trusted_and_a_certificate_that_is_not_is_named(tmp_path):
    with SecuredRedis(tmp_path) as server:
        with redis_clients.connect(Settings(redis=server.url)) as redis:
            assert redis.ping()
        async with redis_clients.connect_async(Settings(redis=server.url)) as redis:
            assert await redis.ping()
        unknown = Settings(redis=server.url.partition("?")[0])
        named = pytest.raises(remit.RemitError, match="Redis's certificate is not trusted")
        with named, redis_clients.explained(unknown):
            redis_clients.connect(unknown).ping()


async def test_a_receiver_is_trusted(trusted):
    server = TestServer(web.Application(), host="127.0.0.1")
    await server.start_server(ssl=trusted)
    async with server:
        with revealing() as revealed:
            answer = await exchange.exchange(
                httpx.Request("GET", str(server.make_url("/"))), revealed
            )
    assert answer.status == 404


async def test_a_mail_server_is_trusted(trusted):
    async with mail_server(trusted) as mailbox:
        await smtp(mailbox.port, security="starttls").send(operation(), **MAIL)
    assert len(mailbox.mails) == 1
