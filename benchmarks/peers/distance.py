"""A broker that is 20 ms away, as in another region: a relay delays each way by half of that."""

import asyncio
import sys
from contextlib import contextmanager

import uvloop

from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.kafka import LocalKafka
from remit.infra.process import Child

ROUND_TRIP_MS = 20


class DistantKafka(LocalKafka):
    """Clients reach it only through the relay. It talks to itself with no delay."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        ports = remembered_ports(folder, ["broker-1", "controller-1", "far", "relay"])
        near, controller, far, relay = (f"{LOOPBACK}:{port}" for port in ports.values())
        own = f"PLAINTEXT://{near},CONTROLLER://{controller}"
        properties = {
            "listeners": f"{own},FAR://{far}",
            "advertised.listeners": f"{own},FAR://{relay}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
            "FAR:PLAINTEXT",
        }
        super().__init__(folder, fsync=True, properties=properties)
        self._ports = str(ports["relay"]), str(ports["far"])

    @property
    def bootstrap(self):
        return f"{LOOPBACK}:{self._ports[0]}"

    @contextmanager
    def relaying(self, cwd):
        command = [sys.executable, "-m", __name__, *self._ports]
        child = Child("relay", command, self.folder.with_name("relay"), cwd=cwd)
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
