"""The log of a runtime in memory, as a feed for the history index."""

from remit.insight.history.feeds import CONTROL


class MemoryFeed:
    def __init__(self, memory):
        self._memory, self.name = memory, memory.namespace

    def since(self, starts):
        news = [(n, each[starts.get(n, 0) :]) for n, each in enumerate(self._memory.events)]
        yield CONTROL, self._memory.control_records[starts.get(CONTROL, 0) :]
        yield from news
