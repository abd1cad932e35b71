"""The one source of chance in a run."""

import random
from collections import Counter

from remit.kernel.timing import CLOCK_SKEW_MS
from tests.simulation.loop import now_s

LONGEST_DELAY_S = 150  # past a command's life, so that some repeats outlive the memory of it


class Dice(random.Random):
    """Each seed leaves some faults out and makes others common, since one can mask another."""

    def __init__(self, seed):
        super().__init__(seed)
        self.is_calm = False
        self.seen = Counter()
        self._seed, self._weights = seed, {}
        self.findings = []
        self.all_arrived_s = 0  # whatever has been delayed so far

    def apart(self, name):
        """Chance that depends on nothing else, so a seed keeps its nature as Remit changes."""
        return random.Random(f"{self._seed} {name}")

    def report(self, finding):
        """For an error that the code under test would swallow."""
        self.findings.append(finding)

    def raise_findings(self):
        if self.findings:
            raise self.findings[0]

    def strikes(self, fault, chance):
        if fault not in self._weights:
            self._weights[fault] = self.apart(fault).choice([0, 1, 2, 3])
        struck = not self.is_calm and self.random() < chance * self._weights[fault]
        self.seen[fault] += struck
        return struck

    def up_to(self, most):
        """Bugs live at the bounds, so each is as likely as all that lies between them."""
        return self.choice([0, most, self.uniform(0, most)])

    def delay_s(self, fault, chance=0.08):
        if self.strikes(fault, chance):
            return self.late_s(self.uniform(0, self.choice([3, 10, 25, LONGEST_DELAY_S])))
        return self.uniform(0.001, 0.03)

    def late_s(self, delay_s):
        self.all_arrived_s = max(self.all_arrived_s, now_s() + delay_s)
        return delay_s

    def skew_ms(self):
        return int(self.up_to(CLOCK_SKEW_MS))

    def new_id(self):
        return f"{self.getrandbits(96):024x}"
