"""The rules in force, saved and loaded, are those that the fold gave."""

from dataclasses import fields

import pytest
from msgspec.structs import replace

from remit.policy.control import saving
from remit.policy.control.state import Control
from remit.schemas.control import Halted, Limit, Rename, Revoked
from remit.schemas.errors import RefusalError
from remit.schemas.rollout import AgentShadowed, PolicyStaged
from tests.kernel.scene import AGENT, Scene, tool


def described(control):
    compiled = {
        "manifest": [it.spec for it in control.manifest.tools.values()],
        "policy": [(it.version, it.is_inherited) for it in control.policies],
        "rollout": control.rollout and control.rollout.percent,
        "versions": {version: it.spec for version, it in control.versions.items()},
        "grants": {id: it.terms for id, it in control.grants.items()},
        "voids": {offset: str(why) for offset, why in control.voids.items()},
    }
    return {it.name: getattr(control, it.name) for it in fields(Control)} | compiled


@pytest.mark.parametrize("switched", [True, False])
def test_nothing_is_lost_and_the_fold_goes_on_alike(switched):
    limited = tool(limits=(Limit("refunds", 3),))
    scene = Scene(limited, switched=switched).change(Halted("tool", "refund", "why"))
    with pytest.raises(RefusalError):
        scene.apply(policy="not Cedar")
    scene.apply(tools=(replace(limited, version="refund-2"),))
    scene.change(PolicyStaged("forbid (principal, action, resource);", 10))
    scene.change(AgentShadowed("support", True)).change(Revoked(f"{AGENT}:1"))
    if switched:
        scene.apply(tools=(tool("repay"),), renames=(Rename("tool", "refund", "repay"),))

    folded, loaded = scene.control, saving.load(saving.dump(scene.control))
    assert described(loaded) == described(folded)
    assert loaded.voids and {"refund-1", "refund-2"} <= loaded.versions.keys()

    after_folded = scene.apply(tools=(tool("mail"),)).control
    scene.control = loaded
    assert described(scene.apply(tools=(tool("mail"),)).control) == described(after_folded)
