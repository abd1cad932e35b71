"""A broker behind a proxy on loopback, whose connections can go silent as in a network cut."""

import asyncio
import socket
import threading
from contextlib import contextmanager, suppress

from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.kafka import LocalKafka

_ALL_PLAIN = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,INNER:PLAINTEXT"


class Cable:
    """A connection that was open during a cut never carries another byte, nor hears of its end."""

    def __init__(self, to_port):
        self._to_port, self._listener = to_port, socket.create_server((LOOPBACK, 0))
        self.address = f"{LOOPBACK}:{self._listener.getsockname()[1]}"
        self._spell, self._is_cut = 0, False

    def cut(self):
        self._is_cut = True
        self._spell += 1

    def mend(self):
        self._spell += 1
        self._is_cut = False

    @contextmanager
    def laid(self):
        done = threading.Event()

        async def serve():
            async with await asyncio.start_server(self._join, sock=self._listener):
                await asyncio.to_thread(done.wait)
                for task in asyncio.all_tasks() - {asyncio.current_task()}:
                    task.cancel()

        thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        thread.start()
        try:
            yield self
        finally:
            done.set()
            thread.join()

    async def _join(self, near_in, near_out):
        spell = None if self._is_cut else self._spell

        async def carry(source, sink):
            with suppress(OSError):
                while data := await source.read(1 << 16):
                    if spell == self._spell:
                        sink.write(data)
                        await sink.drain()
            if spell == self._spell:
                sink.close()

        with suppress(OSError, asyncio.CancelledError):
            far_in, far_out = await asyncio.open_connection(LOOPBACK, self._to_port)
            try:
                await asyncio.gather(carry(near_in, far_out), carry(far_in, near_out))
            finally:
                far_out.close()
        near_out.close()


@contextmanager
def kafka_behind_a_cable(folder):
    """The broker advertises the cable's address, so all go through it but the broker itself."""
    folder.mkdir(parents=True)
    ports = remembered_ports(folder, ["broker-1", "controller-1", "inner"])
    with Cable(ports["broker-1"]).laid() as cable:
        at = {name: f"{LOOPBACK}:{port}" for name, port in ports.items()}
        own = f"CONTROLLER://{at['controller-1']},INNER://{at['inner']}"
        properties = {
            "listeners": f"PLAINTEXT://{at['broker-1']},{own}",
            "advertised.listeners": f"PLAINTEXT://{cable.address},{own}",
            "listener.security.protocol.map": _ALL_PLAIN,
            "inter.broker.listener.name": "INNER",
        }
        with LocalKafka(folder, properties=properties) as kafka:
            yield cable
            kafka.kill()
