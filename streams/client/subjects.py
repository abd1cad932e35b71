"""Finding the key that a subject's sessions are opened with."""

from remit.schemas.keys import Key
from remit.schemas.model import checked_name
from remit.schemas.partitions import Describe, Described
from remit.storage.subjects import Subject
from remit.storage.vault import Vault
from remit.streams.direct.errands import Enrol
from remit.streams.link.remote_vault import RemoteVault, within
from remit.streams.link.requests import Link


async def subject_key_id(link: Link, vault: Vault, subject: str, by: Key, session: str) -> str:
    if isinstance(remote := within(vault, by, session), RemoteVault):
        return str(await remote.ask(Enrol(checked_name(subject, "subject")), str))
    person = Subject(vault.blobs, link.bus.namespace, subject)
    if key_id := await vault.waiting(person.key_id):
        return await vault.waiting(person.still_open, key_id)
    if held := (await link.ask(by, session, Describe())).get(Described).key_id:
        return await vault.waiting(person.enrol_where, held)
    return await vault.waiting(person.make_key)
