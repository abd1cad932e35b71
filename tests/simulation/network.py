"""The direct route's connections. Each keeps its frames in order, until it is cut."""

import asyncio

from tests.simulation.loop import later, now_s

PING_TIMEOUT_S = 6


def connection(dice, witness):
    """The caller's end and the decider's. `witness` sees each frame that the decider sends."""
    near, far = End(dice, lambda frame: None), End(dice, witness)
    near.other, far.other = far, near
    return near, far


class End:
    """A `Channel`."""

    def __init__(self, dice, witness):
        self._dice, self._witness = dice, witness
        self._arrived, self._has_news = [], asyncio.Event()
        self._message, self._sent_s, self._arrives_s = [], None, 0
        self.is_cut = self._has_ended = False

    def send(self, frame):
        self._witness(frame)
        if self.is_cut:
            return
        if self._sent_s != (at_s := now_s()):  # frames of one moment share a message
            delay_s = self._dice.up_to(3) if self._dice.strikes("stalled connection", 0.005) else 0
            self._message, self._sent_s = [], at_s
            self._arrives_s = max(self._arrives_s + 1e-6, at_s + delay_s + 0.0005)
            later(self._arrives_s - at_s, self.other.take, self._message)
        self._message.append(frame)

    def take(self, message):
        if not self.is_cut:
            self._arrived += message
            self._has_news.set()

    async def receive(self):
        await self._has_news.wait()
        if self._has_ended:
            raise ConnectionError("the connection has ended")
        self._has_news.clear()
        frames, self._arrived = self._arrived, []
        return frames

    def cut(self):
        """What is on its way is lost. The other end may not notice for some time."""
        if not self.is_cut:
            self.is_cut = self.other.is_cut = True
            self.end()
            is_silent = self._dice.strikes("silent cut", 0.2)
            later(self._dice.up_to(PING_TIMEOUT_S) if is_silent else 0, self.other.end)

    def end(self):
        self._has_ended = True
        self._has_news.set()
