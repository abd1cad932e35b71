"""A TCP relay that can be frozen, as a stopped process or a cut cable would be."""

import asyncio
from contextlib import asynccontextmanager, contextmanager, suppress

LOOPBACK = "127.0.0.1"


class Relay:
    def __init__(self, host, port):
        self._host, self._far_port, self.port = host, port, 0
        self._flowing, self.writers = asyncio.Event(), []
        self._flowing.set()

    @contextmanager
    def frozen(self):
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    async def serve(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection(self._host, self._far_port)
        self.writers += writer, far_writer
        await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, reader, writer):
        # A Kafka broker tells clients its own address, which would lead them around the relay.
        far, near = (self._host.encode() + it.to_bytes(4) for it in (self._far_port, self.port))
        with suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                await self._flowing.wait()
                writer.write(data.replace(far, near))
                await writer.drain()
        writer.close()


@asynccontextmanager
async def relay_to(address):
    host, _, port = address.rpartition(":")
    relay = Relay(host, int(port))
    async with await asyncio.start_server(relay.serve, LOOPBACK, 0) as server:
        relay.port = server.sockets[0].getsockname()[1]
        yield relay
        for writer in relay.writers:
            writer.close()
