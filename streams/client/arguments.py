"""Turning a call into plain arguments, with secret and personal ones hidden before they leave."""

import asyncio
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import pydantic

from remit.apps.round_trips import refuses_its_own_dump, with_excluded
from remit.apps.signatures import as_arguments
from remit.apps.tools import Tool
from remit.kernel.partition.ports import Bus
from remit.schemas.codec import decode, unpack
from remit.schemas.control import Applied, ToolSpec
from remit.schemas.envelopes import ControlRecord, Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.hashing import MAX_DEPTH, TOO_DEEP, Json
from remit.schemas.model import checked_name
from remit.storage.personal_fields import has_personal
from remit.storage.secret_fields import HIDDEN, has_secrets, secrets_in, tokens_for, with_secrets
from remit.streams.client.applied import tools_now, tools_with
from remit.streams.client.channel import Channel
from remit.streams.direct.errands import Hide
from remit.streams.link.personal import note_personal
from remit.streams.link.remote_vault import RemoteVault
from remit.streams.link.routed_bus import errands_of
from remit.text.redaction import SECRET_FIELD

_ANYTHING: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(Any)


class _SecretSchemas:
    """The schema of each applied tool with a field to hide. An unknown one prompts a read."""

    def __init__(self) -> None:
        self._schemas: dict[str, Json] = {}
        self._next, self._lock = 0, asyncio.Lock()

    async def of(self, tool: str, bus: Bus, *, afresh: bool) -> Json:
        if afresh or tool not in self._schemas:
            async with self._lock:
                if afresh or tool not in self._schemas:
                    await self._read(bus)
        return self._schemas.get(tool)

    async def _read(self, bus: Bus) -> None:
        if not self._next:
            folded = await bus.control_snapshot()
            in_force = (tool.spec for tool in folded.manifest.tools.values())
            self._learn([*folded.versions.specs, *in_force])
            self._next = folded.offset + 1
        for record in await bus.read_control(self._next):
            self._next = record.offset + 1
            with suppress(RefusalError, ValueError, RecursionError):  # another change, or junk
                self._learn(unpack(decode(record.value, ControlRecord).message, Applied).tools)

    def _learn(self, specs: Iterable[ToolSpec]) -> None:
        for name, text in {spec.name: spec.args_schema for spec in specs}.items():
            schema = json.loads(text)
            self._schemas[name] = schema if has_secrets(schema) or has_personal(schema) else None


_by_bus: WeakKeyDictionary[Bus, _SecretSchemas] = WeakKeyDictionary()
_names_used: WeakKeyDictionary[Bus, set[tuple[str, str]]] = WeakKeyDictionary()
_MOST_NAMES = 100_000


async def wrapped_arguments(
    channel: Channel, tool: Tool[..., Any] | str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Payload:
    plain, schema = await _prepared(channel, tool, args, kwargs)
    wrapped = await channel.wrap(plain)
    if schema and secrets_in(schema, plain):
        return msgspec.structs.replace(wrapped, redactions=(SECRET_FIELD,))
    return wrapped


async def plain_arguments(
    channel: Channel, tool: Tool[..., Any] | str, kwargs: dict[str, Any]
) -> Json:
    return (await _prepared(channel, tool, (), kwargs))[0]


async def _prepared(
    channel: Channel, tool: Tool[..., Any] | str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Json, Json]:
    """The arguments as JSON, and the tool's schema if it marks any secret or personal field."""
    schema = await _secret_schema(channel, tool, kwargs)
    if hides_secrets := schema and has_secrets(schema):
        given, round_trip = (args, kwargs), False
        with suppress(RecursionError):  # it is refused next, as too deep
            round_trip = refuses_its_own_dump(given)
        dumped = _dumped(given, round_trip)
        args, kwargs = await _hiding(channel, partial(_hidden, dumped))
    plain = tool.arguments.dump(args, kwargs) if isinstance(tool, Tool) else as_arguments(kwargs)
    if hides_secrets:
        plain = await _hiding(channel, partial(with_secrets, schema, plain))
    if schema:
        await note_personal(channel.vault, schema, plain)
    return plain, schema


async def _secret_schema(
    channel: Channel, tool: Tool[..., Any] | str, given: Iterable[str]
) -> Json:
    """An argument that this client has not sent before may be a later release's, and a secret."""
    if isinstance(tool, Tool):
        own = tool.arguments
        return own.schema if own.has_secrets or own.has_personal else None
    bus, name = channel.link.bus, checked_name(tool, "tool")
    used, names = _names_used.setdefault(bus, set()), {(name, each) for each in given}
    afresh = not names <= used
    if errands_of(bus):
        tools = await (tools_now(channel) if afresh else tools_with(channel, name))
        schema = json.loads(tools.secret_schemas.get(name, "null"))
    else:
        schemas = _by_bus.get(bus) or _by_bus.setdefault(bus, _SecretSchemas())
        schema = await schemas.of(name, bus, afresh=afresh)
    if len(used) < _MOST_NAMES:
        used |= names
    return schema


def _dumped(value: object, round_trip: bool) -> Any:
    dumped = _ANYTHING.dump_python(value, by_alias=True, round_trip=round_trip)
    with suppress(RecursionError):
        return with_excluded(dumped, value, lambda each: _dumped(each, round_trip))
    return dumped


async def _hiding(channel: Channel, change_each: Callable[[Callable[[str], str]], Any]) -> Any:
    """Go through a value twice: to find its secrets, and to put their tokens in."""
    tokens: dict[str, str] = {}
    change_each(lambda secret: tokens.setdefault(secret, secret))
    if secrets := [each for each in tokens if not each.startswith(HIDDEN)]:
        if isinstance(vault := channel.vault, RemoteVault):
            hidden = await vault.ask(Hide(secrets), list[str])
        else:
            hidden = await vault.waiting(tokens_for, vault, channel.session, secrets)
        tokens.update(zip(secrets, hidden, strict=True))
    return change_each(tokens.__getitem__)


def _hidden(value: Any, hide: Callable[[str], str], depth: int = 0) -> Any:
    """Left to pydantic, a `SecretStr` would reach the tool as a row of stars."""
    require(depth <= MAX_DEPTH + 1, Refusal.BAD_PAYLOAD, TOO_DEEP)  # +1 for the (args, kwargs) pair
    if isinstance(value, pydantic.SecretStr):
        return hide(value.get_secret_value())
    if isinstance(value, pydantic.SecretBytes):
        return hide(value.get_secret_value().decode())
    if isinstance(value, dict):
        return {key: _hidden(member, hide, depth + 1) for key, member in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return type(value)(_hidden(member, hide, depth + 1) for member in value)
    return value
