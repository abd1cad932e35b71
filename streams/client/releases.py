"""Counting, in the log, what a changed app would lose, and refusing it until that is accepted."""

import asyncio
import shlex
from collections.abc import Sequence

from confluent_kafka import KafkaException

from remit.kernel.partition.ports import Bus
from remit.kernel.releases.census import Census
from remit.kernel.releases.losses import Loss, is_accepted, losses_of, risks_of
from remit.kernel.releases.release import Risk
from remit.schemas.codec import decode
from remit.schemas.control import Applied
from remit.schemas.envelopes import Decision
from remit.schemas.errors import RemitError
from remit.storage.vault import Vault
from remit.streams.client.control_client import ControlClient
from remit.streams.link.requests import Link


class LossesNotAccepted(RemitError):
    """The app was not applied, because it would forget or strand something."""

    def __init__(self, losses: Sequence[Loss]) -> None:
        self.losses = losses
        lines = ["Nothing was applied, because this release would forget or strand:"]
        for loss in losses:
            lines += [
                f"  {loss.name}",
                *(f"    {it}" for it in (loss.change, loss.stake, loss.remedy)),
            ]
        names = [loss.name for loss in losses]
        lines.append(f"To go ahead anyway: {flags_for(losses)}, or accept_losses={names!r}")
        super().__init__("\n".join(lines))


def flags_for(losses: Sequence[Loss]) -> str:
    return " ".join(f"--accept-loss {shlex.quote(loss.name)}" for loss in losses)


async def require_no_loss(
    manifest: Applied, accepted: Sequence[str], governor: ControlClient, link: Link, vault: Vault
) -> None:
    """Counting takes a while. If another release or a halt comes meanwhile, it is done again."""
    accepted, checked = [accepted] if isinstance(accepted, str) else accepted, None
    while ((control := await governor.control()).applied, control.halts) != checked:
        checked, risks = (control.applied, control.halts), risks_of(control, manifest, link.clock())
        if not (risks := [risk for risk in risks if not is_accepted(risk.name, accepted)]):
            return
        if losses := await counted(risks, link.bus, vault):
            raise LossesNotAccepted(losses)


async def counted(risks: Sequence[Risk], bus: Bus, vault: Vault) -> list[Loss]:
    """This reads the whole events topic. If that fails, every risk is taken to be a loss."""

    def count() -> list[Loss]:
        decisions = (decode(record.value, Decision) for record in bus.read_events())
        return losses_of(risks, Census(decisions, vault.open))

    try:
        return await asyncio.to_thread(count) if risks else []
    except (RemitError, KafkaException, OSError) as why:
        unread = f"the log cannot be read ({why})"
        return [Loss(risk.name, risk.change, risk.remedy, {}, unread) for risk in risks]
