"""Checking what a tool declares about its approvers, against its fields."""

import msgspec

from remit.kernel.tools import Options
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json
from remit.schemas.routing import Approvers
from remit.storage.secret_fields import has_secrets_in

MAX_LISTED = 8


def checked_approvers(name: str, options: Options, args: Json, facts: Json) -> Approvers | None:
    """`args` and `facts` are the tool's JSON Schemas."""
    if "approvers" not in options:
        return None
    approvers = msgspec.convert(msgspec.to_builtins(options["approvers"]), Approvers)
    if max(map(len, (approvers.never, approvers.deputies, approvers.told))) > MAX_LISTED:
        raise RemitError(f"{name}: each list in Approvers may have {MAX_LISTED} items.")
    known = {field: (node, args) for field, node in args.get("properties", {}).items()}
    known |= {f"facts.{it}": (node, facts) for it, node in facts.get("properties", {}).items()}
    for field in (*approvers.never, *approvers.told):
        if field not in known:
            raise RemitError(f"{name} has no {field}. It has: {', '.join(known)}.")
        if has_secrets_in(*known[field]):
            raise RemitError(f"{name}: {field} holds a secret, so Approvers cannot name it.")
        if field in approvers.never and not _holds_names(known[field][0]):
            raise RemitError(f"{name}: {field} must be a str or a list of them, to name humans.")
    for deputy in approvers.deputies:
        if deputy.role == deputy.of:
            raise RemitError(f"{name}: {deputy.role} cannot be its own deputy.")
        if deputy.after >= options.get("approval_wait", 7 * 86_400):
            raise RemitError(
                f"{name}: a call would expire before {deputy.role} could answer it. "
                "Both `after` and `approval_wait` are in seconds."
            )
    return approvers


def _holds_names(node: Json) -> bool:
    if "anyOf" in node:
        return all(map(_holds_names, node["anyOf"]))
    if node.get("type") == "array":
        return bool(node.get("items", {}).get("type") == "string")
    return node.get("type") in ("string", "null")
