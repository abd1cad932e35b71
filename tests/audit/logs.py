"""A real log in memory, as an audit's source, for tests to tamper with."""

from dataclasses import dataclass, replace

import msgspec

import remit.testing
from remit.insight.audit.verifying import Trust, verify
from remit.kernel.partition.ledger import Position
from remit.kernel.partition.merkle import Prover, leaf_hash
from remit.schemas.codec import decode, encode
from remit.schemas.envelopes import Decision
from remit.schemas.hashing import sha256
from remit.schemas.keys import Keyring, Purpose
from remit.schemas.partitions import partition_of
from remit.storage.seals import SealKey
from tests.bank import Bank, bank_app

KEY = SealKey("the seal's secret", "remit")
SESSION = "ticket-0"
HOME = partition_of(SESSION, 2)


@dataclass(frozen=True)
class Log:
    keyring: Keyring
    events: list
    control: list
    commands: list
    blobs: object
    seals: tuple = ()
    namespace = "remit"
    partitions = 2

    @classmethod
    def of(cls, runtime):
        log = runtime._log
        events = [list(each) for each in log.events]
        return cls(
            log._keyring,
            events,
            list(log.control_records),
            log.commands[HOME],
            runtime.client.vault.blobs,
        )

    @property
    def ends(self):
        return dict(enumerate(map(len, self.events)))

    @property
    def home(self):
        return self.events[HOME]

    @property
    def decisions(self):
        return [decode(record.value, Decision) for record in self.home]

    def records(self, topic, partition):
        return iter(self.control if topic == "control" else self.events[partition])

    def sealed(self, key=KEY):
        return replace(self, seals=tuple(seal(n, each, key) for n, each in enumerate(self.events)))

    def holding(self, records):
        numbered = [record._replace(offset=offset) for offset, record in enumerate(records)]
        return replace(
            self, events=[numbered if n == HOME else e for n, e in enumerate(self.events)]
        )

    def rewritten(self, decisions):
        """As a thief of the root secret would: numbered, chained and signed afresh."""
        records, tips, at = [], {}, Position()
        for decision in decisions:
            sequence, previous = tips.get(decision.session, (0, bytes(32)))
            place = {"index": at.index, "sequence": sequence + 1, "previous_hash": previous}
            stored = encode(decision := msgspec.structs.replace(decision, **place))
            at.advance(decision, stored)
            tips[decision.session] = sequence + 1, sha256(stored)
            signature = self.keyring.decider.sign(Purpose.DECISION, self.namespace, stored)
            key = decision.session.encode()
            records.append(self.home[0]._replace(key=key, value=stored, signature=signature))
        return self.holding(records)

    def verify(self, *, root=True, keys=(KEY.public,), kept=()):
        return verify(self, Trust(self.keyring if root else None, keys, kept))

    def fault(self, **trust):
        (fault,) = self.verify(**trust).faults
        return fault


def seal(partition, records, key=KEY):
    tree = Prover()
    for record in records:
        tree.append(leaf_hash(record.value))
    return key.seal(partition, len(records), tree.root(), 0)


async def busy_log():
    """Four refunds, one of them approved, with a limit, a lost reply, artifacts and a blob."""
    bank, limit = Bank(), remit.Limit("daily", 10**6, sum="cents")
    async with remit.testing.runtime(bank_app(bank, limits=[limit])) as runtime:
        client = runtime.client
        for number in range(3):
            async with client.task(f"ticket-{number}", agent="support") as run:
                read = await run.trail.query("orders", read={"A1": 4_000})
                await run.step("refund", rests_on=[read]).call("refund", order_id="A1", cents=5)
        async with client.task(SESSION, agent="support") as run:
            await run.record("reply", lambda: "long " * 7_000)
            bank.faults.append(("after", ConnectionResetError()))
            held = await run.step("large").submit("refund", order_id="A2", cents=90_000)
            await client.human("lead").approve(SESSION, held.key, held.binding)
            await run.step("large").call("refund", order_id="A2", cents=90_000)
            await run.complete("done")
        return Log.of(runtime).sealed()
