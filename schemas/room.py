"""Asking a limit whether a call would fit, before any human is asked to approve it."""

from typing import Literal

from remit.schemas.limits import LimitShare
from remit.schemas.model import Event, Intent, Model, schema


class Waiter(Model, frozen=True):
    """An operation that will want `share` once it is approved. It asks again by `until_ms`."""

    key: str
    reply_to: str
    share: LimitShare
    until_ms: int


@schema(992, since=2)
class AskRoom(Intent, frozen=True):
    """To the limit: would this share fit? Nothing is set aside."""

    waiter: Waiter
    generation: int


@schema(993, since=2)
class AnswerRoom(Intent, frozen=True):
    """To the operation: whether its share would fit, or that it should ask again."""

    key: str
    share: LimitShare
    room: Literal["enough", "none", "shrunk"]


@schema(994, since=2)
class RoomAsked(Event, frozen=True):
    """Policy wants a human, who is asked only once these limits have said that they have room."""

    key: str
    sessions: tuple[str, ...]
    due_ms: int


@schema(995, since=2)
class RoomFound(Event, frozen=True):
    """The limit in `session` has room for the operation, for now."""

    key: str
    session: str


@schema(996, since=2)
class WaitersChanged(Event, frozen=True):
    """In the limit's session: which operations are told if it no longer has room for them."""

    joined: Waiter | None
    left: tuple[str, ...]
