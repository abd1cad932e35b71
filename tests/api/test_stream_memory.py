"""What event streams that nobody reads can cost a replica."""

import asyncio
import secrets
import socket
from contextlib import AsyncExitStack, ExitStack

import httpx
import psutil
import pytest

from remit.console.api.stream_memory import STREAM_BYTES
from remit.infra.folder import remembered_ports
from remit.streams.client.channel import Channel
from tests.api.support import frames, refusal, served
from tests.bank import Bank, bank_app
from tests.cluster import eventually, fresh_settings, role_process, running, start_ready
from tests.operating import watched

FULL = (503, "stream_memory_full")


@pytest.fixture(autouse=True)
def unredacted(monkeypatch):
    """Looking for secrets in megabytes of filler would take most of the time."""
    monkeypatch.setattr(Channel, "wrap_redacted", Channel.wrap)


async def test_a_replica_holds_only_so_many_streams_of_all_keys_and_gets_each_back():
    async with served(bank_app(Bank()), http_stream_mb=16) as api, AsyncExitStack() as held:
        for name in "abc":
            human = await api.as_(f"human:{name}")
            await held.enter_async_context(human.stream("GET", "/v1/events"))
        late = await api.as_("human:late")
        refused = await late.get("/v1/events")
        assert (refusal(refused), refused.headers["retry-after"]) == (FULL, "5")
        assert "16 MB (REMIT_HTTP_STREAM_MB)" in refused.json()["detail"]
        await held.aclose()
        await eventually(lambda: not api.service.state.stream_memory.held_bytes)
        async with late.stream("GET", "/v1/events") as response:
            assert response.status_code == 200


async def test_a_large_event_is_sent_whole_if_it_fits_and_else_ends_the_stream():
    async with served(bank_app(Bank()), http_stream_mb=16) as api:
        async with api.client.task("t", agent="a") as run:
            await run.record("fits", lambda: "x" * 2_000_000)
            await run.record("does-not", lambda: "x" * 4_000_000)
        async with (await api.as_("human:sam")).stream("GET", "/v1/events?since=start") as response:
            *_, last_sent, error = [frame async for frame in frames(response)]
    assert "x" * 2_000_000 in str(last_sent["data"])
    assert (error["event"], error["data"]["status"], error["data"]["code"]) == ("error", *FULL)


def unread(port, token):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.connect(("127.0.0.1", port))
    request = f"GET /v1/events?since=start HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {token}"
    client.sendall(f"{request}\r\n\r\n".encode())
    assert client.recv(12) == b"HTTP/1.1 200"
    return client


async def test_unread_streams_over_a_long_log_stay_within_their_shares(kafka, redis_url, tmp_path):
    port = remembered_ports(tmp_path, ["http"])["http"]
    settings = fresh_settings(kafka, redis_url, tmp_path / "home", partitions=8, http_port=port)
    http = role_process(watched.NAME, settings, "http")

    async def fill(number):
        async with client.task(f"t{number}", agent="a") as run:
            for step in range(25):
                await run.record(f"r{step}", lambda: secrets.token_hex(15_000))

    async def has_come_to_rest():
        before = sum(process.cpu_times()[:2])
        await asyncio.sleep(1)
        return sum(process.cpu_times()[:2]) - before < 0.05

    async with running(watched.app, settings, ["decider"]) as client:
        await asyncio.gather(*map(fill, range(24)))
        token = (await client.governor.issue("human:sam")).token
        with ExitStack() as stack:
            stack.callback(http.kill)
            await start_ready(http)
            process, bearer = psutil.Process(http.pid), {"Authorization": f"Bearer {token}"}
            async with httpx.AsyncClient(headers=bearer, trust_env=False, timeout=60) as reader:
                url, recorded = f"http://127.0.0.1:{port}/v1/events?since=start", set()
                async with reader.stream("GET", url) as response:
                    async for frame in frames(response):
                        if len(str(frame["data"])) > 30_000:
                            recorded.add(frame["data"]["id"])
                        if len(recorded) == 24 * 25:
                            break
            before = process.memory_info().rss
            for _ in range(15):
                stack.enter_context(await asyncio.to_thread(unread, port, token))
            await eventually(has_come_to_rest)
            grown = process.memory_info().rss - before
    print(f"15 unread streams took the process from {before >> 20} MB to {before + grown >> 20}")
    assert grown < 15 * STREAM_BYTES
