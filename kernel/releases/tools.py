"""What a release leaves behind with a tool: its open work, its undo, and what names it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from remit.kernel.releases.census import Census, OpenOperation
from remit.kernel.releases.release import Counts, Release, Risk, if_renamed
from remit.policy.contracts.contract import Contract
from remit.policy.contracts.forms import forms_of, takes_arguments_of
from remit.policy.control.upcasts import MAX_REWRITTEN_BYTES, obstacle, upcast
from remit.schemas.control import UNDO_SUFFIX
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import canonical


def work_risks(release: Release) -> Iterator[Risk]:
    for name, old in release.had.items():
        if name not in release.has:
            yield Risk(
                f"work:{name}",
                "The tool is removed, so those of its operations that are not yet sent would be "
                "denied for good, and none in doubt is sent again.",
                f"Keep {name} in the app until they have ended, or settle them: remit inbox",
                partial(_open, name, lambda *_: True),
            )
        elif release.has[name].version != old.version or _drops_a_version(release, name):
            runner, new = "decider" if old.domain else "worker", Contract(release.has[name])
            why = obstacle(Contract(old), new, release.lineage)
            if old.version in release.after.retired:
                why = "The old version is kept, but policy reads an argument that it lacks."
            elif not release.control.versions.keys() >= set(release.after.retired):
                why = "A retired tool is not as it was applied. Keep its function's name too."
            yield Risk(
                f"work:{name}",
                f"The tool gets a new version. Only a {runner} with the old code can finish its "
                "open operations, and the new policy judges their old arguments.",
                f"{why or 'The new version does not take their arguments.'} "
                "Or keep the old version as retired=True, let them end, or see: remit inbox",
                partial(_open, name, partial(_is_stranded, release, new)),
            )


def _drops_a_version(release: Release, tool: str) -> bool:
    dropped = set(release.before.retired) - set(release.after.retired)
    versions = release.control.versions
    return any(versions[it].spec.name == tool for it in dropped if it in versions)


def _is_stranded(release: Release, new: Contract, op: OpenOperation, census: Census) -> bool:
    old = release.control.versions.get(op.version)
    if old is None or op.version == new.spec.version:
        return old is None
    if op.version in release.after.retired:
        had, has = forms_of(old.spec.args_schema), forms_of(new.spec.args_schema)
        changed = (name for name, form in has.items() if had.get(name) != form)
        if not any(policy_mentions(release.after.policy, name) for name in changed):
            return False
    try:
        args = census.open_payload(op.args)
    except RefusalError:
        return True
    carried = upcast(args, old, new, release.lineage) if release.control.has_switched else None
    return carried is None or (carried != args and len(canonical(carried)) > MAX_REWRITTEN_BYTES)


def _open(
    tool: str, is_at_stake: Callable[[OpenOperation, Census], bool], census: Census
) -> Counts:
    ops = (op for op in census.open.values() if op.tool == tool and is_at_stake(op, census))
    return Counter(f"operations {op.standing}" for op in ops)


def confirmation_risks(release: Release) -> Iterator[Risk]:
    for name, old in release.had.items():
        if old.confirm_ms and (new := release.heir(name)) and not new.confirm_ms:
            yield Risk(
                f"confirmation:{name}",
                "The tool no longer finishes later. Its open operations would count as done when "
                "they are accepted, and those already accepted are left to a human.",
                "Keep confirm_within until they have ended.",
                partial(_open, name, lambda *_: True),
            )


def undo_risks(release: Release) -> Iterator[Risk]:
    for name, old in release.had.items():
        if not name.endswith(UNDO_SUFFIX):
            continue
        tool, new = name.removesuffix(UNDO_SUFFIX), release.heir(name)
        if new and takes_arguments_of(new, old):
            continue
        if new:
            change = "Its undo no longer takes the arguments that earlier writes were made with."
            remedy = "Keep the old tool and its undo, and give the new one another name."
        elif release.heir(tool):
            change, remedy = "Its undo is removed.", "Keep the undo."
        else:
            change = "The tool is removed, and its undo with it."
            remedy = if_renamed("tool", tool, _added_tools(release))
        yield Risk(f"undo:{tool}", change, remedy, partial(_standing_writes, release, tool))


def _standing_writes(release: Release, tool: str, census: Census) -> Counts:
    undone = _total(release, tool + UNDO_SUFFIX, census.executed)
    return {"writes that could be undone": _total(release, tool, census.executed) - undone}


def halt_risks(release: Release) -> Iterator[Risk]:
    """A halt on a tool that has gone matters once another might be that tool, renamed."""
    if added := _added_tools(release):
        for scope, name in release.control.halts:
            if scope == "tool" and ("tool", name) in release.was.known and not release.heir(name):
                yield Risk(
                    f"halt:{name}",
                    f"The tool is halted and removed. The halt does not cover {', '.join(added)}.",
                    if_renamed("tool", name, added),
                    lambda _: {"halts": 1},
                )


def grant_risks(release: Release) -> Iterator[Risk]:
    added = _added_tools(release)
    live = release.control.live_grants(release.now_ms) if added else []
    shut_out = [grant for grant in live if grant.is_agent and not any(map(grant.may_call, added))]
    for name in (name for name in release.removed if not name.endswith(UNDO_SUFFIX)):
        if keys := [grant.key_id for grant in shut_out if grant.may_call(name)]:
            yield Risk(
                f"grant:{name}",
                f"The tool is removed, and keys that may call it, such as {keys[0]}, may not call "
                f"{', '.join(added)}. Their calls would be denied for good.",
                if_renamed("tool", name, added),
                partial(_keys_in_use, release, name, len(keys)),
            )


def _keys_in_use(release: Release, tool: str, keys: int, census: Census) -> Counts:
    return {"keys": keys if _total(release, tool, census.calls) else 0}


def repeat_risks(release: Release) -> Iterator[Risk]:
    """`context.repeats` counts calls with the same tool name and the same arguments."""
    if not policy_mentions(release.after.policy, "repeats"):
        return
    for name, old in release.had.items():
        new = release.heir(name)
        is_same = (
            new
            and new.name == name
            and takes_arguments_of(new, old)
            and takes_arguments_of(old, new)
        )
        if not is_same and (new or release.added) and not name.endswith(UNDO_SUFFIX):
            yield Risk(
                f"repeats:{name}",
                "Policy reads context.repeats, which starts from zero for another tool name or "
                "other arguments.",
                "Keep the tool's name and arguments. For a count that can be carried, use a limit.",
                partial(_calls, name),
            )


def _calls(tool: str, census: Census) -> Counts:
    return {"earlier calls": census.calls[tool]}


def policy_mentions(policy: str, attribute: str) -> bool:
    """It errs towards yes, since it does not ask whose attribute that is."""
    code = re.sub(r'("(?:\\.|[^"\\])*")|//.*', lambda found: found[1] or "", policy)
    return bool(re.search(rf'(\.\s*|\bhas\s+"?|\[\s*"){re.escape(attribute)}(?!\w)', code))


def _added_tools(release: Release) -> list[str]:
    return [name for name in release.added if not name.endswith(UNDO_SUFFIX)]


def _total(release: Release, tool: str, by_tool: Counter[str]) -> int:
    return sum(count for name, count in by_tool.items() if release.was.are_same("tool", name, tool))
