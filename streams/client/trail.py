"""`run.trail`: what a run read, decided and thought, kept beside what it did."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Literal

import msgspec

from remit.apps.signatures import jsonable
from remit.kernel.drafting.bodies import Body, Derived, Query, Said
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json
from remit.schemas.provenance import ArtifactKind, Basis, RecordArtifact, Remark, artifact_id
from remit.streams.client.blocking_proxy import twinned
from remit.streams.client.channel import Channel

REDACTED = "[redacted]"


class Trail:
    """A reference is an artifact's id, or the `key` of a step that has ended.

    `redact` names fields, at any depth, whose values never leave this process.
    """

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    @twinned
    async def query(
        self,
        source: str,
        *,
        read: object,
        query: object = None,
        filtered_out: object = None,
        version: str | None = None,
        position: object = None,
        inputs: Iterable[str] = (),
        redact: Iterable[str] = (),
    ) -> str:
        """Record what was read from a source at a version and position. Return its id."""
        hide = _Redactor(redact)
        body = Query(
            source=source,
            query=hide(query),
            read=hide(read),
            filtered_out=hide(filtered_out),
            version=version,
            position=jsonable(position),
            redactions=hide.found,
        )
        return await self._record("query", body, inputs)

    @twinned
    async def derive(
        self,
        decided: object,
        *,
        inputs: Iterable[str],
        policy: str | None = None,
        prompt: str | None = None,
        model: str | None = None,
        tools: Mapping[str, str] | None = None,
        redact: Iterable[str] = (),
    ) -> str:
        """Record what was decided from these inputs, and by which versions. Return its id."""
        hide = _Redactor(redact)
        body = Derived(
            decided=hide(decided),
            policy=policy,
            prompt=prompt,
            model=model,
            tools=dict(tools or {}),
            redactions=hide.found,
        )
        return await self._record("derived", body, inputs)

    @twinned
    async def note(
        self,
        text: str,
        *,
        data: object = None,
        alternatives: Iterable[object] = (),
        confidence: float | None = None,
        rests_on: Iterable[str] = (),
        redact: Iterable[str] = (),
    ) -> None:
        """Add a step: `inferred` if it rests on something, and otherwise `asserted`."""
        if confidence is not None and not 0 <= confidence <= 1:
            raise RemitError(f"A confidence is from 0 to 1, and {confidence} is not.")
        hide = _Redactor(redact)
        weighed = tuple(map(hide, alternatives))
        said = Said(text=text, data=hide(data), alternatives=weighed, redactions=hide.found)
        await self._remark("note", said, confidence, rests_on)

    @twinned
    async def summarise(self, text: str, *, rests_on: Iterable[str] = ()) -> None:
        """Say what the run has come to so far. A trajectory keeps this when it drops old steps."""
        await self._remark("summary", Said(text=text), None, rests_on)

    async def _record(self, kind: ArtifactKind, body: Body, inputs: Iterable[str]) -> str:
        channel, named = self._channel, references(inputs)
        wrapped = await channel.wrap_redacted(msgspec.to_builtins(body))
        await channel.ask(RecordArtifact(channel.task, channel.run, kind, wrapped, named))
        return artifact_id(kind, wrapped, named)

    async def _remark(
        self,
        kind: Literal["note", "summary"],
        said: Said,
        confidence: float | None,
        rests_on: Iterable[str],
    ) -> None:
        channel, named = self._channel, references(rests_on)
        body = await channel.wrap_redacted(msgspec.to_builtins(said))
        remark = partial(Remark, task=channel.task, run=channel.run, kind=kind, body=body)
        basis: Basis = "inferred" if named else "asserted"
        await channel.ask(remark(basis=basis, confidence=confidence, rests_on=named))


def references(given: Iterable[str]) -> tuple[str, ...]:
    """Sorted, so that the same inputs give the same address. One string is one reference."""
    return (given,) if isinstance(given, str) else tuple(sorted(set(given)))


class _Redactor:
    def __init__(self, fields: Iterable[str]) -> None:
        self._fields, self._found = references(fields), set[str]()

    @property
    def found(self) -> tuple[str, ...]:
        return tuple(sorted(self._found))

    def __call__(self, value: object) -> Json:
        return self._hidden(jsonable(value))

    def _hidden(self, value: Json) -> Json:
        if isinstance(value, list):
            return [self._hidden(item) for item in value]
        if not isinstance(value, dict):
            return value
        self._found |= value.keys() & self._fields
        return {k: REDACTED if k in self._fields else self._hidden(v) for k, v in value.items()}
