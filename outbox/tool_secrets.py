"""A worker's side of secrets: a tool is given its own, and none gets onto its receipt."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
import pydantic

from remit.apps.tools import Tool
from remit.kernel.tools import Refused
from remit.schemas.envelopes import Payload
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json, canonical, exact, parse
from remit.schemas.orders import ToolOrder
from remit.storage.secret_fields import SecretBox, has_secrets, secrets_in, with_secrets
from remit.storage.vault import Vault
from remit.text.redaction import SECRET_FIELD, redact

MAX_REASON_CHARS = 2_000
_SEARCHED_CHARS = 4 * MAX_REASON_CHARS  # cutting first could leave half a credential unseen


def loggable(text: str, known: Iterable[str] = ()) -> tuple[str, tuple[str, ...]]:
    """Error text as it may be kept, and the kinds of secret that were taken out."""
    text, kinds = redact(text[:_SEARCHED_CHARS].encode(errors="replace").decode(), known=known)
    return text[:MAX_REASON_CHARS], kinds


class ToolSecrets:
    def __init__(self, tool: Tool[..., Any], vault: Vault) -> None:
        self._vault, self._arguments = vault, tool.arguments
        self._masked: tuple[str, ...] = ()  # pydantic masks a result's secrets; this says so
        with suppress(pydantic.PydanticUserError):
            if has_secrets(tool.result_type.json_schema()):
                self._masked = (SECRET_FIELD,)

    async def arguments(self, order: ToolOrder) -> bytes:
        data = await self._vault.aopen_bytes(order.args)
        if not self._arguments.has_secrets:
            return data
        box = await asyncio.to_thread(SecretBox, self._vault, order.session, makes_key=False)
        try:
            return canonical(with_secrets(self._arguments.schema, parse(data), box.reveal))
        except (RefusalError, ValueError):
            why = "A secret argument was hidden for another session, or under another blob store."
            raise Refused(why) from None

    async def respelt(self, args: Json, order: ToolOrder) -> Payload:
        """Arguments on their way back to the log, with their secrets hidden again."""
        if self._arguments.has_secrets:
            box = await asyncio.to_thread(SecretBox, self._vault, order.session)
            args = with_secrets(self._arguments.schema, args, box.hide)
        kinds = (SECRET_FIELD,) if secrets_in(self._arguments.schema, args) else ()
        return await self._wrapped(canonical(args), kinds, order)

    async def result(self, value: Json, order: ToolOrder) -> Payload:
        kinds = self._masked
        if known := await self.known(order):
            value, found = redact(value, by_form=False, by_name=False, known=known)
            kinds = kinds or found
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
        payload = await self._vault.awrap_bytes(data, order.key_id)
        return msgspec.structs.replace(payload, redactions=kinds) if kinds else payload
