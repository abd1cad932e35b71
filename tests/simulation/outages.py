"""The blob store as the deciders or the workers see it, which is not always."""

import copy
from contextlib import ExitStack

from remit.storage.vault import Vault
from tests.outage import WAYS, away
from tests.simulation.loop import later
from tests.simulation.topics import VAULT

LONGEST_OUTAGE_S = 25
WAIT_S = 600  # longer than the storm, so that every result outlasts its outages


class Mount:
    def __init__(self, dice):
        self._dice, self._outage = dice, None
        self.vault = Vault(copy.copy(VAULT.blobs), WAIT_S)

    def go_away(self):
        if not self._outage:
            self._outage = ExitStack()
            self._outage.enter_context(away(self.vault.blobs, self._dice.choice(WAYS)))
            later(self._dice.up_to(LONGEST_OUTAGE_S), self._come_back)

    def _come_back(self):
        self._outage.close()
        self._outage = None
