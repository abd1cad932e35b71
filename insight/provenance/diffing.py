"""Finding an artifact, and how two of them differ."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from remit.insight.provenance.story import story_of
from remit.schemas.envelopes import Decision
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json, canonical
from remit.schemas.provenance import ArtifactRecorded
from remit.storage.vault import Vault


@dataclass(frozen=True, slots=True)
class Difference:
    """`a` or `b` is None where that artifact has nothing at `path`."""

    path: str
    a: Json
    b: Json


def artifact(decisions: Iterable[Decision], id: str, vault: Vault) -> dict[str, Json]:
    """Its kind, body and inputs, by the start of its id.

    An operation's key differs in every session, so such an input is given as its tool and result.
    """
    story = story_of(decisions)
    found = [it.event for name, it in story.artifacts.items() if name.startswith(id)]
    if len(found) != 1:
        many = "Several artifacts' ids begin" if found else "No artifact's id begins"
        raise RemitError(f"{many} {id!r} in that session. Find one with: remit why KEY")
    [it] = found
    assert isinstance(it, ArtifactRecorded)
    inputs: dict[str, list[Json]] = {}
    for op in (story.op(key) for key in story.lives if key in it.inputs):
        inputs.setdefault(op.tool, []).append(vault.open(op.result))
    if cited := [name[:8] for name in it.inputs if name in story.artifacts]:
        inputs["artifacts"] = cited
    return {"kind": it.kind, **vault.open(it.body), "inputs": inputs}


def differences(a: Json, b: Json, path: str = "") -> Iterator[Difference]:
    """List items that each have an `id`, such as passages, are paired by it and not by place."""
    if isinstance(a, dict) and isinstance(b, dict):
        for name in a | b:
            yield from differences(a.get(name), b.get(name), f"{path}.{name}" if path else name)
    elif isinstance(a, list) and isinstance(b, list):
        ours, theirs = _by_id(a), _by_id(b)
        if ours is None or theirs is None:
            ours, theirs = ({str(at): it for at, it in enumerate(items)} for items in (a, b))
        for name in ours | theirs:
            yield from differences(ours.get(name), theirs.get(name), f"{path}[{name}]")
    elif canonical(a) != canonical(b):
        yield Difference(path, a, b)


def _by_id(items: list[Json]) -> dict[str, Json] | None:
    found = {str(it["id"]): it for it in items if isinstance(it, dict) and "id" in it}
    return found if len(found) == len(items) else None
