"""Changes to a pydantic core schema, for dataclasses that do not hold what they were given.

A field with `init=False` is held but cannot be given. An `InitVar` is given but not held. Policy
sees both, so both must survive being written out and read again.
"""

from typing import Any, NoReturn

from pydantic_core import PydanticUseDefault, core_schema

Node = dict[str, Any]  # of a pydantic core schema


def ignore_if_not_init(node: Node) -> None:
    """Such a field may be sent, and the dataclass still decides its value."""
    if node.get("init") is False and node["schema"]["type"] == "default":
        ignoring = core_schema.no_info_plain_validator_function(_use_default)
        node["schema"] |= {"schema": ignoring, "validate_default": False}
        node["init"] = True


def _use_default(_: object) -> NoReturn:
    raise PydanticUseDefault


def keep_init_vars(node: Node) -> None:
    """Put in the dataclass's place a subclass that holds them. No tool is given one."""
    if node["type"] != "dataclass":
        return
    inner = node
    while inner["type"] != "dataclass-args" and "schema" in inner:  # past its own validators
        inner = inner["schema"]
    if not (names := [it["name"] for it in inner.get("fields", ()) if it.get("init_only")]):
        return
    original, has_post_init = node["cls"], node.get("post_init")

    def post_init(self: object, *values: object) -> None:
        if has_post_init:
            original.__post_init__(self, *values)
        vars(self).update(zip(names, values, strict=True))

    inner["collect_init_only"] = True
    node["cls"] = type(original.__name__, (original,), {"__post_init__": post_init})
    node |= {"fields": [*node["fields"], *names], "post_init": True}
