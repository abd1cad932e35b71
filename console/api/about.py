"""The service about itself, and about the caller."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel

from remit.console.api.routing import Calling, Shared, keyed_router
from remit.policy.contracts.hints import without_hints
from remit.schemas.control import NOTIFY, Safety

open_router = APIRouter(tags=["service"])
router = keyed_router("service", prefix="")


class Me(BaseModel):
    actor: str
    key_id: str
    roles: tuple[str, ...]
    tools: tuple[str, ...]
    sessions: tuple[str, ...]
    expires_ms: int | None
    acts_for: tuple[str, ...]


class ToolShown(BaseModel):
    name: str
    description: str
    safety: Safety
    args_schema: dict[str, Any]


@open_router.get("/health", operation_id="health")
async def health() -> dict[str, str]:
    """The process is up. This says nothing of Kafka or Redis."""
    return {"status": "ok"}


@router.get("/openapi.json", include_in_schema=False)
async def openapi(request: Request) -> Any:
    return request.app.openapi()


@router.get("/v1/me")
async def me(caller: Calling) -> Me:
    """The key that made this request, and what it is granted."""
    terms = caller.grant.terms
    return Me(
        actor=caller.grant.actor,
        key_id=terms.key_id,
        roles=terms.roles,
        tools=terms.tools,
        sessions=terms.sessions,
        expires_ms=terms.expires_ms,
        acts_for=terms.acts_for,
    )


@router.get("/v1/tools")
async def list_tools(backend: Shared, caller: Calling) -> list[ToolShown]:
    """The applied tools that this key may propose, with JSON Schema for their arguments."""
    tools = (await backend.keys.control()).manifest.tools
    return [
        ToolShown(
            name=name,
            description=tool.spec.description,
            safety=tool.spec.safety,
            args_schema=without_hints(tool.schema),
        )
        for name, tool in tools.items()
        if caller.grant.may_call(name) and not tool.is_undo and name != NOTIFY
    ]
