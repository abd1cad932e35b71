"""Calling Cedar, and remembering its recent answers. It takes longer than any other step."""

import json
from typing import NamedTuple

import cedarpy

from remit.policy.cedar.expressions import reads_resource
from remit.policy.contracts.manifest import Manifest
from remit.schemas.hashing import Json, digest

MOST_REMEMBERED = 4096


class Response(NamedTuple):
    allowed: bool
    reasons: list[str]  # Cedar's names for the rules that decided, in the order of their file
    errors: list[str]


class Engine:
    """It keeps each request only as a hash, since arguments may have to be erased."""

    def __init__(self, statements: dict[str, Json], manifest: Manifest) -> None:
        self._entities = cedarpy.Entities.from_json_str(json.dumps(manifest.cedar_entities()))
        self._reads_session = any(map(reads_resource, statements.values()))
        self._remembered: dict[tuple[cedarpy.PolicySet, bytes], Response] = {}

    def answer(
        self, policies: cedarpy.PolicySet, actor: str, tool: str, session: str, context: str
    ) -> Response:
        session_as_read = session if self._reads_session else ""
        asked = policies, digest("remit.request", actor, tool, session_as_read, context)
        if response := self._remembered.get(asked):
            return response
        kind, _, name = actor.partition(":")
        request = {
            "principal": {"type": kind.title(), "id": name},
            "action": {"type": "Action", "id": tool},
            "resource": {"type": "Session", "id": session},
            "context": context,
        }
        result = cedarpy.is_authorized(request, policies, self._entities)
        reasons = sorted(result.diagnostics.reasons, key=lambda number: (len(number), number))
        response = Response(result.allowed, reasons, result.diagnostics.errors)
        if len(self._remembered) >= MOST_REMEMBERED:
            self._remembered.clear()
        if not response.errors:  # one may quote a value
            self._remembered[asked] = response
        return response
