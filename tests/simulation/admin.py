"""Whoever changes the rules: halts, policies, releases, keys and the switch."""

from remit.kernel.releases import losses
from remit.kernel.releases.census import Census
from remit.schemas.codec import decode
from remit.schemas.control import Halted, Resumed, Revoked
from remit.schemas.envelopes import Decision
from remit.schemas.formats import FORMAT, Switched
from remit.schemas.keys import actor_of
from tests.simulation.app import KINDS, LAX, NAMINGS, STRICT
from tests.simulation.loop import EPOCH_MS, now_s
from tests.simulation.topics import AGENT, KEYRING, LEAD, VAULT, granted

# It accepts any other loss, such as work that is left to an old worker.
NEVER_ACCEPTED = ("limit:", "halt:")


class Admin:
    def __init__(self, topics, receiver, dice):
        self._topics, self._receiver, self._dice = topics, receiver, dice
        self._declares_renames = dice.apart("renames").random() < 0.5

    def switch(self):
        if not self._topics.control.has_switched:
            self._topics.change(Switched(FORMAT))
            self._topics.apply(self._topics.release._replace(has_newer_rules=True))

    def halt(self):
        tools = [("tool", self._topics.release.tool_for(kind)) for kind in KINDS]
        self._topics.change(Halted(*self._dice.choice([("all", ""), ("agent", "support"), *tools])))

    def resume(self):
        for scope in self._topics.control.halts:
            self._topics.change(Resumed(*scope))

    def replace_agents_key(self):
        self._replace_key(AGENT)

    def replace_approvers_key(self):
        self._replace_key(LEAD)

    def _replace_key(self, actor):
        topics = self._topics
        old = topics.keys[actor].id
        new = f"{actor_of(old)}:{int(old.rpartition(':')[2]) + 1}"
        topics.change(Revoked(old))
        topics.change(granted(new), KEYRING.root)
        topics.keys[actor] = KEYRING.key(new)

    def change_policy(self):
        terms = self._dice.choice([LAX, STRICT, STRICT])
        self._topics.apply(self._topics.release._replace(terms=terms))

    def release(self):
        """Rename the tool or its field, or roll back, unless the guard on `apply` refuses."""
        dice, topics = self._dice, self._topics
        tool, field = dice.choice(NAMINGS)
        declares = topics.control.has_switched and self._declares_renames
        release = topics.release._replace(tool=tool, field=field, declares_renames=declares)
        # The guard does not promise to see a limit's very first use, if it comes during a release.
        is_used = any(effect.kind == "lookup" for effect in self._receiver.effects)
        if (tool, field) == topics.release[:2] or not (is_used or declares):
            return
        risks = losses.risks_of(topics.control, release.manifest, EPOCH_MS + int(now_s() * 1000))
        risks = [risk for risk in risks if risk.name.startswith(NEVER_ACCEPTED)]
        if risks and losses.losses_of(risks, self._census()):
            dice.seen["refused release"] += 1
        else:
            dice.seen["renaming release"] += 1
            topics.apply(release)

    def _census(self):
        records = (record for events in self._topics.events for record in events)
        return Census((decode(record.value, Decision) for record in records), VAULT.open)
