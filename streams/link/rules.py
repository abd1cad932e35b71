"""A client's way to the rules in force."""

from typing import TYPE_CHECKING

from remit.kernel.partition.ports import Bus
from remit.schemas.keys import Keyring

if TYPE_CHECKING:
    from remit.policy.control.state import Control


async def caught_up(control: "Control | None", bus: Bus, keyring: Keyring | None) -> "Control":
    """With all that the control topic now holds. A first read skips what a decider has folded."""
    if control is None or control.offset < 0:
        control = await bus.control_snapshot()
    for record in await bus.read_control(control.offset + 1):
        control = control.after(record, keyring)
    return control
