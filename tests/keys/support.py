"""A namespace as it is in production: each role and caller has only its own key."""

import secrets
import socket

from msgspec.structs import replace
from pydantic import SecretStr

from remit.kernel.memory import MemoryLog
from remit.kernel.partition.ports import wall_clock
from remit.schemas.codec import decode, encode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import sha256
from remit.schemas.keys import Purpose
from remit.schemas.partitions import Describe
from remit.schemas.sending import signed_change
from remit.streams.client.connection import Client
from remit.streams.kafka import clients
from remit.streams.settings import Settings
from tests.outage import marked_vault


def with_new_secret(settings):
    known = settings.old_root_secrets, settings.root_secret
    earlier = ",".join(each.get_secret_value() for each in known if each)
    new = {"root_secret": SecretStr(secrets.token_hex(32)), "old_root_secrets": SecretStr(earlier)}
    return settings.model_copy(update=new)


def without_root(settings, **more):
    more = {k: SecretStr(v) if k in ("key", "http_key") else v for k, v in more.items()}
    bare = {"root_secret": None, "old_root_secrets": None, "dev": False, "unsafe_no_fsync": True}
    return settings.model_copy(update=bare | more)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def write(settings, topic, record):
    """As a stranger with the right to write to the topic."""
    producer = clients.producer(settings)
    name, headers = settings.topic(topic), record.headers()
    producer.produce(name, record.value, record.key, record.partition, headers=headers)
    assert producer.flush(30) == 0


class InMemory:
    """A namespace whose deciders have been given a second secret, which is not yet in force."""

    def __init__(self):
        first = Settings.model_construct(root_secret=SecretStr(secrets.token_hex(32)), dev=True)
        self.settings, self.now_ms = with_new_secret(first), wall_clock()
        self.keyring = self.settings.keyring()
        self.old, self.new = self.keyring.all
        vault = marked_vault(f"memory://{secrets.token_hex(8)}", self.keyring.namespace)
        self.log = MemoryLog(self.keyring, vault, lambda: self.now_ms)
        self.client = Client(self.log, self.settings, vault, lambda: self.now_ms)
        self.governor = self.client.governor

    async def refusal(self, key, intent=None, session="ticket"):
        try:
            await self.client.link.ask(key, session, intent or Describe())
        except RefusalError as why:
            return why.code
        return None

    def void(self, change, key):
        """Publish it with no check of the sender's. Return why deciders find it void, if so."""
        before = self.log.control.offset
        record = signed_change(change, before, key, self.keyring.namespace, self.now_ms)
        offset = self.log.append_control(record)
        return (why := self.log.control.voids.get(offset)) and why.code


def following(record, **fields):
    """A decision that would come next after this one, in its session and partition. Unsigned."""
    last = decode(record.value, Decision)
    place = {"index": last.index + 1, "sequence": last.sequence + 1, "command_offset": None}
    value = encode(replace(last, previous_hash=sha256(record.value), **place | fields))
    return Record(record.partition, record.key, value, None, record.offset + 1)


def signed_by(keyring, record):
    key = keyring.for_decisions
    return record._replace(signature=key.sign(Purpose.DECISION, keyring.namespace, record.value))
