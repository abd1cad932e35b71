"""Finding the key that a subject's sessions are opened with."""

from remit.schemas.errors import Refusal, require
from remit.schemas.keys import Key
from remit.schemas.partitions import Describe, Described
from remit.storage.subjects import Subject
from remit.storage.vault import Vault
from remit.streams.link.requests import Link


async def subject_key_id(link: Link, vault: Vault, subject: str, by: Key, session: str) -> str:
    person = Subject(vault.blobs, link.bus.namespace, subject)
    if await vault.waiting(person.key_id) is None:
        # Asked first, so that a retry in an erased session does not put its subject back.
        held = (await link.ask(by, session, Describe())).get(Described).key_id
        require(
            held is None or await vault.waiting(person.key_id),  # another may just have begun
            Refusal.WRONG_SUBJECT,
            "the session was opened with another subject, or is erased; use a new session",
        )
    return await vault.waiting(person.enrol)
