"""A broker that is 20 ms away, as in another region: a relay delays each way by half of that."""

import asyncio
import sys
from contextlib import contextmanager

import uvloop

from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.kafka import LocalKafka
from remit.infra.process import Child

ROUND_TRIP_MS = 20
_LISTENERS = ("PLAINTEXT", "CONTROLLER", "FAR")


class DistantKafka(LocalKafka):
    """Clients reach it only through the relay. It talks to itself with no delay."""

    def __init__(self, folder):
        super().__init__(folder, fsync=True)
        self._beside = folder.with_name("relay")
        self._beside.mkdir(parents=True)
        self._ports = list(map(str, remembered_ports(self._beside, ["relay", "far"]).values()))

    def _properties(self, node, addresses):
        usual = super()._properties(node, addresses)
        relay, far = (f",FAR://{LOOPBACK}:{port}" for port in self._ports)
        return usual | {
            "listeners": usual["listeners"] + far,
            "advertised.listeners": usual["listeners"] + relay,
            "listener.security.protocol.map": ",".join(f"{name}:PLAINTEXT" for name in _LISTENERS),
        }

    @property
    def bootstrap(self):
        return f"{LOOPBACK}:{self._ports[0]}"

    @contextmanager
    def relaying(self, cwd):
        command = [sys.executable, "-m", __name__, *self._ports]
        child = Child("relay", command, self._beside, cwd=cwd)
        child.start()
        try:
            yield
        finally:
            child.kill()


async def _carry(reader, writer):
    later = asyncio.get_running_loop().call_later

    def deliver(data):
        if not writer.is_closing():
            writer.write(data)

    try:
        while data := await reader.read(1 << 16):
            later(ROUND_TRIP_MS / 2000, deliver, data)
    finally:
        later(ROUND_TRIP_MS / 2000, writer.close)


async def _relay(port, broker_port):
    async def join(from_client, to_client):
        try:
            from_broker, to_broker = await asyncio.open_connection(LOOPBACK, broker_port)
        except OSError:
            return to_client.close()
        ways = _carry(from_client, to_broker), _carry(from_broker, to_client)
        return await asyncio.gather(*ways, return_exceptions=True)

    await (await asyncio.start_server(join, LOOPBACK, port)).serve_forever()


if __name__ == "__main__":
    uvloop.run(_relay(*map(int, sys.argv[1:])))
