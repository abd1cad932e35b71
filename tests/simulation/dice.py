"""The one source of chance in a run."""

import random
from collections import Counter

from remit.kernel.timing import CLOCK_SKEW_MS

LONGEST_DELAY_S = 150  # past a command's life, so that some repeats outlive the memory of it


class Dice(random.Random):
    """Each seed leaves some faults out and makes others common, since one can mask another."""

    def __init__(self, seed):
        super().__init__(seed)
        self.is_calm = False
        self.seen = Counter()
        self._weights = {}

    def strikes(self, fault, chance):
        if fault not in self._weights:
            self._weights[fault] = self.choice([0, 1, 2, 3])
        struck = not self.is_calm and self.random() < chance * self._weights[fault]
        self.seen[fault] += struck
        return struck

    def up_to(self, most):
        """Bugs live at the bounds, so each is as likely as all that lies between them."""
        return self.choice([0, most, self.uniform(0, most)])

    def delay_s(self, fault, chance=0.08):
        if self.strikes(fault, chance):
            return self.uniform(0, self.choice([3, 10, 25, LONGEST_DELAY_S]))
        return self.uniform(0.001, 0.03)

    def skew_ms(self):
        return int(self.up_to(CLOCK_SKEW_MS))

    def new_id(self):
        return f"{self.getrandbits(96):024x}"
