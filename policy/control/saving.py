"""The rules in force as bytes, so that a reader need not fold the control topic from its start."""

from collections.abc import Mapping
from typing import Any, get_type_hints

import msgspec

from remit.policy.cedar.policy import Policy
from remit.policy.contracts.manifest import Manifest
from remit.policy.control.grants import Grant
from remit.policy.control.rollout import Rollout
from remit.policy.control.state import Control
from remit.policy.control.versions import Versions
from remit.schemas.control import Granted, ToolSpec
from remit.schemas.errors import RefusalError

_COMPILED = ("manifest", "policy", "rollout", "versions", "grants", "voids")
# Any other field must be plain data, and is saved as it is.
_PLAIN = {name: kind for name, kind in get_type_hints(Control).items() if name not in _COMPILED}


class _Sources(msgspec.Struct):
    """What the compiled fields are made from."""

    is_inherited: bool
    candidate: tuple[str, bool, int] | None  # its text, whether that is inherited, and its share
    versions: list[ToolSpec]
    grants: list[Granted]
    voids: Mapping[int, tuple[str, str]]


_Saved: Any = msgspec.defstruct("Saved", [("sources", _Sources), *_PLAIN.items()])


def layout() -> bytes:
    """It changes with any field, so that no release reads what it would misunderstand."""
    return msgspec.json.encode(msgspec.json.schema(_Saved))


def dump(control: Control) -> bytes:
    it = control.rollout
    sources = _Sources(
        control.policy.is_inherited,
        (it.candidate.source, it.candidate.is_inherited, it.percent) if it else None,
        list(control.versions.specs),
        [grant.terms for grant in control.grants.values()],
        {offset: (why.code, why.detail) for offset, why in control.voids.items()},
    )
    return msgspec.msgpack.encode(_Saved(sources, *(getattr(control, name) for name in _PLAIN)))


def load(data: bytes) -> Control:
    """Only the release in force is compiled."""
    plain = msgspec.structs.asdict(msgspec.msgpack.decode(data, type=_Saved))
    sources, applied = plain.pop("sources"), plain["applied"]
    manifest, text = (Manifest.of(applied), applied.policy) if applied else (Manifest(), "")
    rollout = None
    if sources.candidate:
        staged, is_inherited, percent = sources.candidate
        rollout = Rollout(Policy(staged, manifest, is_inherited=is_inherited), percent)
    return Control(
        **plain,
        manifest=manifest,
        policy=Policy(text, manifest, is_inherited=sources.is_inherited),
        rollout=rollout,
        versions=Versions(sources.versions, manifest.tools.values()),
        grants={terms.key_id: Grant(terms) for terms in sources.grants},
        voids={offset: RefusalError(*why) for offset, why in sources.voids.items()},
    )
