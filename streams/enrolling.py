"""Finding the key that a subject's sessions are opened with."""

import asyncio

from remit.schemas.keys import Key
from remit.schemas.partitions import Describe
from remit.schemas.subjects import Subject
from remit.schemas.vault import Vault
from remit.streams.link import Link


async def subject_key_id(link: Link, vault: Vault, subject: str, by: Key, session: str) -> str:
    person = Subject(vault.blobs, link.bus.namespace, subject)
    if await asyncio.to_thread(person.key_id) is None:
        # An erased session refuses this, so a retried task does not put its subject back.
        await link.ask(by, session, Describe())
    return await asyncio.to_thread(person.enrol)
