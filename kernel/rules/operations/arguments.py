"""Normalising a call's arguments, so that policy, limits and the tool all see one value.

The decider normalises them as far as the tool's schema lets it. What only the tool's code
can do to a value (an alias, a validator, a default factory) is reported by a worker, and the
operation is then judged afresh on the arguments as the tool reads them.
"""

from contextlib import suppress

from remit.kernel.drafting.draft import Draft
from remit.kernel.state.rows import Op, repeats_key
from remit.kernel.state.session import Repeats
from remit.policy.contracts.contract import Contract
from remit.policy.control.upcasts import as_asked_of
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.hashing import parse
from remit.schemas.payloads import INLINE_BYTES
from remit.storage.personal import PERSONAL_JSON, TOKEN
from remit.storage.personal_fields import marked_in

# A release may change how a tool reads a call that waits. But two workers that read it differently
# must not pass it back and forth for ever.
MAX_RESPELLINGS = 3


def fingerprint_of(draft: Draft, tool: Contract, args: Payload) -> bytes:
    opened = draft.opened
    as_spelt, value = opened.fingerprint(args), opened.value(args)
    if not draft.control.has_switched:
        return as_spelt  # an older decider may be the one to hear this call again
    if draft.session.find(Repeats, repeats_key(tool.spec.name, as_spelt)):
        return as_spelt  # spellings once had fingerprints of their own, and this one is counted
    if (normal := tool.normal(value)) != value:
        with suppress(RefusalError):  # a default such as infinity has no JSON form
            return opened.fingerprint(opened.wrap(normal, args.key_id))
    return as_spelt


def is_same_call(draft: Draft, op: Op, args: Payload) -> bool:
    """As the agent first sent it, or as it now stands."""
    return _is_as_known(draft, op, args) or _is_same_across_versions(draft, op, args)


def _is_same_across_versions(draft: Draft, op: Op, args: Payload) -> bool:
    """A rerun under another release may use other names, and give the defaults of new arguments."""
    control, opened, own = draft.control, draft.opened, draft.tool(op)
    latest = control.manifest.tools.get(op.tool, own)
    versions = control.versions
    for tool in (versions[it.version] for it in versions.specs if it.name == op.tool):
        asked = opened.wrap(
            as_asked_of(tool, opened.value(args), latest, control.lineage), args.key_id
        )
        if tool is own and _is_as_known(draft, op, asked):
            return True
        if op.first_fingerprint and fingerprint_of(draft, tool, asked) == op.first_fingerprint:
            return True
    return False


def _is_as_known(draft: Draft, op: Op, args: Payload) -> bool:
    known, tool, opened = (op.fingerprint, op.first_fingerprint), draft.tool(op), draft.opened
    return (
        opened.fingerprint(args) in known
        or fingerprint_of(draft, tool, args) in known
        or tool.normal(opened.value(args)) == tool.normal(opened.value(op.args))
    )


def admitted(draft: Draft, tool: Contract, args: Payload) -> Payload:
    """Arguments as they are recorded, if the tool can take them."""
    tool.check(draft.opened.value(args))
    if tool.spec.has_personal:
        marked = marked_in(tool.schema, parse(draft.opened.with_tokens(args)))
        require(
            all(args.media_type == PERSONAL_JSON and TOKEN.fullmatch(it.text) for it in marked),
            Refusal.NOT_ENCRYPTED,
            f"{tool.spec.name} was sent a personal field unhidden, and Kafka now holds it; "
            "call through a client that connected after the field was marked",
        )
    return with_defaults(draft, tool, args)


def with_defaults(draft: Draft, tool: Contract, args: Payload) -> Payload:
    """For whoever reads the log. A decider writes no blob, so large arguments stay as they are."""
    value = draft.opened.value(args)
    if args.inline is not None and (more := tool.plain_defaults_for(value)):
        with suppress(RefusalError):  # a default need not fit its own schema
            tool.check(value | more)
            if (full := draft.opened.wrap(value | more, args.key_id)).size <= INLINE_BYTES:
                return full
    return args
