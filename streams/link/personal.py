"""Hiding personal values before they leave the process, with or without a blob store."""

import json
from typing import NamedTuple

from remit.policy.contracts.hints import RETURNS
from remit.schemas.errors import Refusal, suppress_refusal
from remit.schemas.hashing import Json
from remit.schemas.keys import Key
from remit.schemas.partitions import Describe, Described
from remit.schemas.personal import CallDescribed, DescribeCall
from remit.storage.personal_fields import marked_in, tokens_for, values_to_hide
from remit.storage.vault import Vault
from remit.streams.direct.errands import Conceal
from remit.streams.link.remote_vault import RemoteVault, within
from remit.streams.link.requests import Link


async def note_personal(vault: Vault, schema: Json, value: Json, args: Json = None) -> None:
    """A vault that is `remembering` then hides the marked fields. Wrap the value next."""
    if vault.known is None or not (marked := list(marked_in(schema, value, args))):
        return
    if isinstance(vault, RemoteVault):
        tokens = await vault.ask(Conceal(values_to_hide(marked)), list[str])
    else:
        tokens = await vault.waiting(tokens_for, vault, values_to_hide(marked))
    for it, token in zip(marked, tokens, strict=True):
        vault.known.note(it.path, it.text, token, {token: it.text})


class Answering(NamedTuple):
    """How to wrap what is said of an operation: an edit, a result, a reason or a note."""

    vault: Vault
    key_id: str | None
    schema: Json = None
    args: Json = None

    async def note_args(self, args: Json) -> None:
        await note_personal(self.vault, self.schema, args)

    async def note_result(self, result: Json) -> None:
        schema = json.loads((self.schema or {}).get(RETURNS, "{}"))
        await note_personal(self.vault, schema, result, self.args)


async def answering(link: Link, vault: Vault, by: Key, session: str, key: str | None) -> Answering:
    vault = within(vault, by, session).remembering()
    described = (await link.ask(by, session, Describe())).get(Described)
    if key and described.has_personal:
        # The answer itself will be refused, or keeps no words.
        with suppress_refusal(Refusal.UNKNOWN_OPERATION, Refusal.PAYLOAD_ERASED):
            call = (await link.ask(by, session, DescribeCall(key))).get(CallDescribed)
            await vault.aopen(call.facts)
            args = await vault.aopen(call.args)
            return Answering(vault, described.key_id, json.loads(call.args_schema), args)
    return Answering(vault, described.key_id)
