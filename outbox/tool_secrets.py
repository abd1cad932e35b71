"""A worker's side of secret and personal values: a tool is given them, and its receipt is not."""

import asyncio
import copy
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Self

import msgspec
import pydantic

from remit.apps.tools import Tool
from remit.kernel.tools import Refused
from remit.schemas.control import ToolSpec
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.hashing import Json, canonical, exact, parse
from remit.schemas.orders import ToolOrder
from remit.storage.personal import PERSONAL_JSON
from remit.storage.secret_fields import SecretBox, has_secrets, secrets_in, with_secrets
from remit.storage.vault import Vault
from remit.streams.link.personal import Answering, note_personal
from remit.text.redaction import SECRET_FIELD, redact

MAX_REASON_CHARS = 2_000
_SEARCHED_CHARS = 4 * MAX_REASON_CHARS  # cutting first could leave half a credential unseen


def loggable(text: str, known: Iterable[str] = ()) -> tuple[str, tuple[str, ...]]:
    """Error text as it may be kept, and the kinds of secret that were taken out."""
    text, kinds = redact(text[:_SEARCHED_CHARS].encode(errors="replace").decode(), known=known)
    return text[:MAX_REASON_CHARS], kinds


class ToolSecrets:
    def __init__(self, tool: Tool[..., Any], spec: ToolSpec, vault: Vault) -> None:
        self.vault, self._arguments, self._has_personal = vault, tool.arguments, spec.has_personal
        self._schema, self._result_schema = json.loads(spec.args_schema), tool.result_schema
        self._facts_schema = json.loads(spec.facts_schema or "{}")
        self._args: Json = None  # of the order, which may say whose a fact or a result is
        self._masked: tuple[str, ...] = ()  # pydantic masks a result's secrets; this says so
        with suppress(pydantic.PydanticUserError):
            if has_secrets(tool.result_type.json_schema()):
                self._masked = (SECRET_FIELD,)

    def for_one(self, order: ToolOrder) -> Self:
        """It remembers the order's personal values, to hide them in whatever the tool says."""
        given = (order.args, order.facts, order.undone_result)
        if not (self._has_personal or any(it and it.media_type == PERSONAL_JSON for it in given)):
            return self
        own = copy.copy(self)
        own.vault = self.vault.remembering()
        return own

    def answering(self, order: ToolOrder) -> Answering:
        return Answering(self.vault, order.key_id, self._schema, self._args)

    async def arguments(self, order: ToolOrder) -> bytes:
        data = await self.vault.aopen_bytes(order.args)
        if (known := self.vault.known) is not None:
            require(not known.has_erased, Refusal.PAYLOAD_ERASED, "a personal value is erased")
            self._args = parse(data)
        if not self._arguments.has_secrets:
            return data
        box = await asyncio.to_thread(SecretBox, self.vault, order.session, makes_key=False)
        try:
            return canonical(with_secrets(self._arguments.schema, parse(data), box.reveal))
        except (RefusalError, ValueError):
            why = "A secret argument was hidden for another session, or under another blob store."
            raise Refused(why) from None

    async def respelt(self, args: Json, order: ToolOrder) -> Payload:
        """Arguments on their way back to the log, with their secrets hidden again."""
        if self._arguments.has_secrets:
            box = await asyncio.to_thread(SecretBox, self.vault, order.session)
            args = with_secrets(self._arguments.schema, args, box.hide)
        kinds = (SECRET_FIELD,) if secrets_in(self._arguments.schema, args) else ()
        await note_personal(self.vault, self._schema, args)
        return await self._wrapped(canonical(args), kinds, order)

    async def facts(self, value: Json, order: ToolOrder) -> Payload:
        await note_personal(self.vault, self._facts_schema, value, self._args)
        return await self.vault.awrap(value, order.key_id)

    async def result(self, value: Json, order: ToolOrder) -> Payload:
        kinds = self._masked
        if known := await self.known(order):
            value, found = redact(value, by_form=False, by_name=False, known=known)
            kinds = kinds or found
        await note_personal(self.vault, self._result_schema, value, self._args)
        return await self._wrapped(exact(value), kinds, order)

    async def reason(self, text: str, order: ToolOrder) -> Payload:
        said, kinds = loggable(text, await self.known(order))
        return await self._wrapped(exact(said), kinds, order)

    async def known(self, order: ToolOrder) -> list[str]:
        with suppress(Refused):  # then the tool never saw them
            if self._arguments.has_secrets:
                return secrets_in(self._arguments.schema, parse(await self.arguments(order)))
        return []

    async def _wrapped(self, data: bytes, kinds: tuple[str, ...], order: ToolOrder) -> Payload:
        payload = await self.vault.awrap_bytes(data, order.key_id)
        return msgspec.structs.replace(payload, redactions=kinds) if kinds else payload
