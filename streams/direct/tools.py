"""What a key is told of the applied tools, whether by a decider or from the control topic."""

from typing import TYPE_CHECKING

from remit.schemas.control import NOTIFY
from remit.storage.personal_fields import has_personal
from remit.storage.secret_fields import has_secrets
from remit.streams.direct.errands import Tools

if TYPE_CHECKING:
    from remit.policy.control.state import Control


def tools_for(control: "Control", key_id: str) -> Tools:
    grant, in_force = control.grants.get(key_id), control.manifest.tools
    granted = {
        name: tool.spec
        for name, tool in in_force.items()
        if grant and grant.may_call(name) and name != NOTIFY and not tool.is_undo
    }
    newest = {tool.spec.name: tool for tool in [*control.versions.values(), *in_force.values()]}
    hiding = (it for it in newest.values() if has_secrets(it.schema) or has_personal(it.schema))
    return Tools(control.offset, granted, {it.spec.name: it.spec.args_schema for it in hiding})
