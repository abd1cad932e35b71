"""`run.record`: look in the journal, and only if the entry is not there, make it."""

import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypedDict, TypeVar

import pydantic
from msgspec.structs import replace

from remit.apps.signatures import jsonable
from remit.schemas.budgets import Spend, checked
from remit.schemas.errors import Refusal, suppress_refusal
from remit.schemas.hashing import Json
from remit.schemas.model import checked_name
from remit.schemas.payloads import wrap
from remit.schemas.tasks import Journal, Recall, Recalled
from remit.streams.client.channel import Channel

T = TypeVar("T")

_BLANK = wrap(b"null")


class Terms(TypedDict, Generic[T], total=False):
    reserve: Spend  # the most that making it may use; it also counts as a step
    used: Callable[[T], Spend]  # what it really used; without this, all that was reserved
    labels: Mapping[str, str]  # such as the model and the prompt's version; stored in the clear
    untrusted: bool  # policy reads this as `context.untrusted` from here on


async def journalled(
    channel: Channel,
    name: str,
    make: Callable[[], Any],
    terms: Terms[Any],
    snapshot_of: Callable[[Any], str | None] = lambda _: None,
) -> Any:
    if unknown := terms.keys() - Terms.__optional_keys__:
        raise TypeError(f"record() takes no {', '.join(sorted(unknown))}")
    used, labels = terms.get("used"), dict(terms.get("labels", {}))
    reserve = terms.get("reserve", Spend() if used else None)
    recall = checked(Recall(channel.task, channel.run, checked_name(name, "record"), reserve))
    # Checked now, since bad labels should not cost a model's reply.
    entry = checked(Journal(channel.task, channel.run, name, _BLANK, labels=labels))
    if not (found := (await channel.ask(recall)).find(Recalled)):
        made = make()
        made = await made if inspect.isawaitable(made) else made
        entry = replace(
            entry,
            value=await channel.wrap_redacted(jsonable(made)),
            used=checked(used(made)) if used else None,
            untrusted=bool(terms.get("untrusted")),
            snapshot=snapshot_of(made),
        )
        found = (await channel.ask(entry)).find(Recalled)
    return _returned_by(make).validate_json(await channel.vault.aopen_bytes((found or entry).value))


async def look_up(channel: Channel, name: str) -> Recalled | None:
    """The entry, unopened. It reserves nothing."""
    return (await channel.ask(Recall(channel.task, channel.run, name))).find(Recalled)


async def recalled(channel: Channel, name: str) -> Json:
    """The entry if there is one, and otherwise None, even in a task that takes no new step."""
    found = None
    with suppress_refusal(Refusal.TASK_FINISHED, Refusal.TASK_STOPPED, Refusal.AWAITING_VERDICT):
        found = await look_up(channel, name)
    return await channel.vault.aopen(found.value if found else None)


def _returned_by(make: Callable[[], Any]) -> pydantic.TypeAdapter[Any]:
    is_function = inspect.isfunction(make) or inspect.ismethod(make)
    hints = typing.get_type_hints(make) if is_function else {}
    return pydantic.TypeAdapter(hints.get("return", Any))
