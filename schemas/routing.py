"""Who may answer a held call, beyond the roles that policy asks for."""

from typing import Annotated

import msgspec

from remit.schemas.envelopes import Payload
from remit.schemas.model import Change, Count, Event, Model, Name, schema


class Deputy(Model, frozen=True):
    """A human in `role` may answer for the role `of`, once a call has waited `after` seconds."""

    role: Name
    of: Name
    after: Annotated[float, msgspec.Meta(ge=0, le=10**9)]


class Approvers(Model, frozen=True, kw_only=True):
    """How a tool's held calls reach humans. A field is an argument's name, or `facts.NAME`.

    `never` lists fields that name humans who may not approve. With `stand_ins`, someone who is
    away may lend their roles. `told` lists the fields whose values a notice may carry.
    """

    never: tuple[Name, ...] = ()
    deputies: tuple[Deputy, ...] = ()
    stand_ins: bool = False
    told: tuple[Name, ...] = ()


class DeputyTurn(Model, frozen=True):
    """From `from_ms`, a human in `role` may answer for the role `of`."""

    role: str
    of: str
    from_ms: int


class Routing(Model, frozen=True):
    """A tool's `Approvers`, worked out for one call that has waited as `binding` since `since_ms`.

    `excluded` lists the humans who may not approve it. They come from its fields, so it is wrapped.
    """

    binding: str
    since_ms: int
    deputies: tuple[DeputyTurn, ...]
    excluded: Payload | None


@schema(990, since=2)
class Routed(Event, frozen=True):
    """Who may answer the operation in place of its roles, and who may not answer it at all."""

    key: str
    routing: Routing


@schema(991, since=2)
class Away(Change, frozen=True):
    """For a time, `stand_in` may approve in the roles of this key. With none, its human is back."""

    key_id: Name
    stand_in: Name | None
    from_ms: Count = 0
    until_ms: Count = 0
