import asyncio
from types import SimpleNamespace

from remit.kernel.partition.lookups import NotYet
from remit.schemas.envelopes import Payload
from remit.streams.decider.lookups import BackgroundLookups
from tests.simulation.loop import Process, VirtualLoop


def test_a_command_with_many_blobs_reads_each_once_from_a_slow_store():
    payloads, reads = [Payload(b"%d" % number, 1) for number in range(100)], []
    vault = SimpleNamespace(stored=lambda payload: reads.append(payload) or payload.digest)

    async def decide(lookups):
        """As a turn does: from the start again after each blob that it had to wait for."""
        while len(reads) <= len(payloads):
            try:
                return [lookups.blob(payload, 0) for payload in payloads]
            except NotYet as wait:
                await wait.fetching
        return None

    async def on_a_slow_machine():
        process, started = Process(0, lambda: 0.1), asyncio.Queue()
        lookups = BackgroundLookups(None, vault, process.clock)
        process.call(lambda: started.put_nowait(asyncio.create_task(decide(lookups))))
        return await (await started.get())

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        assert runner.run(on_a_slow_machine()) == [payload.digest for payload in payloads]
