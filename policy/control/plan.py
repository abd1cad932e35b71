"""What applying a manifest would change."""

import difflib
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from remit.policy.cedar import unverified_user as unverified
from remit.policy.cedar.policy import SUPERVISOR, Policy
from remit.policy.contracts.manifest import Manifest
from remit.policy.control.lineage import Lineage
from remit.policy.control.state import Control
from remit.schemas.control import Applied, Rename, ToolSpec
from remit.schemas.errors import RefusalError
from remit.schemas.formats import FORMAT

_PROMISES = {
    "fence": "exactly once (fence)",
    "idempotent": "exactly once (idempotent)",
    "lookup": "exactly once (look-up)",
    "none": "at most once",
}


def validated(applied: Applied) -> Policy:
    """The policy, checked against the tools. Refuses one that no namespace would take."""
    manifest = Manifest.of(applied)
    try:
        return Policy(applied.policy, manifest)
    except RefusalError:
        with suppress(RefusalError):
            return Policy(applied.policy, manifest, is_inherited=True)
        raise


def promise(tool: ToolSpec) -> str:
    if tool.safety == "read":
        return "safe to repeat"
    return "exactly once" if tool.surface == "kernel" else _PROMISES[tool.receiver]


@dataclass(frozen=True)
class ToolChange:
    change: Literal["added", "changed", "removed"]
    name: str
    safety: str
    promise: str
    fields: dict[str, tuple[object, object]]  # before and after

    @property
    def is_only_hinted(self) -> bool:
        """A version names the schemas without their hints, so these differ in nothing else."""
        return bool(self.fields) and self.fields.keys() <= {"args_schema", "facts_schema"}


@dataclass(frozen=True)
class Plan:
    app: str
    tools: list[ToolChange]
    fields: dict[str, tuple[object, object]]  # the app's own, such as its name
    policy_before: str | None
    policy_after: str
    policy_diff: list[str]
    carried: list[Rename]  # from the name that each history is stored under
    warnings: list[str]  # about the policy as it would be, changed or not

    @property
    def is_empty(self) -> bool:
        return not (self.tools or self.fields or self.policy_before != self.policy_after)


def plan(control: Control | None, after: Applied) -> Plan:
    """With no `control`, for a new namespace."""
    control = control or Control(format=FORMAT)
    before = control.applied
    old = control.policy if before else None
    new = control.compiled(after.policy, Manifest.of(after))
    corrections = dict.fromkeys([*control.policy.corrections, *new.corrections])
    had = {tool.name: tool for tool in (before.tools if before else ())}
    has = {tool.name: tool for tool in after.tools}
    names = (name for name in sorted(had | has) if had.get(name) != has.get(name))
    lines = old.source.splitlines() if old else []
    diff = difflib.unified_diff(lines, new.source.splitlines(), lineterm="")
    return Plan(
        app=after.app,
        tools=[_tool_change(had.get(name), has.get(name)) for name in names],
        fields=_differences(before, after, "policy", "tools") if before else {},
        policy_before=old.version if old else None,
        policy_after=new.version,
        policy_diff=list(diff)[2:],  # without the two lines that name files
        carried=_carried(control.lineage, after),
        warnings=[*map(str, corrections), *unverified.warnings(new), *_idle_deputies(after, new)],
    )


def _idle_deputies(app: Applied, policy: Policy) -> list[str]:
    return [
        f"{tool.name} has {deputy.role} answer for {deputy.of}, a role that no rule asks for."
        for tool in app.tools
        for deputy in (tool.approvers.deputies if tool.approvers else ())
        if deputy.of not in (*policy.roles, SUPERVISOR)
    ]


def _carried(was: Lineage, after: Applied) -> list[Rename]:
    now = was.after(after)
    return [
        Rename(kind, stored, name)
        for (kind, name), stored in now.aliases.items()
        if stored != was.stored(kind, name) and not (kind == "note" and name in now.aliased_notes)
    ]


def _tool_change(old: ToolSpec | None, new: ToolSpec | None) -> ToolChange:
    if old and new:
        return ToolChange("changed", new.name, new.safety, promise(new), _differences(old, new))
    tool = new or old
    assert tool
    return ToolChange("added" if new else "removed", tool.name, tool.safety, promise(tool), {})


def _differences(
    old: Applied | ToolSpec, new: Applied | ToolSpec, *ignored: str
) -> dict[str, tuple[object, object]]:
    pairs = {name: (getattr(old, name), getattr(new, name)) for name in new.__struct_fields__}
    return {name: (a, b) for name, (a, b) in pairs.items() if a != b and name not in ignored}
