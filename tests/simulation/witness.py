"""What left the deciders and what a watcher heard, held against the log as it ends up."""

from remit.schemas.codec import decode
from remit.schemas.envelopes import Command, Order
from remit.schemas.operations import AttemptGranted
from remit.streams.direct.frames import Ordered, Told


class Witness:
    def __init__(self):
        self.answers, self.orders, self.commands = {}, {}, {}  # their bytes, in order

    def frame(self, frame):
        if isinstance(frame, Told):
            self.answers[frame.value] = None
        elif isinstance(frame, Ordered):
            self.orders[frame.value] = None

    def check(self, records, decisions, history):
        """Nothing that was answered or acted on has been taken back."""
        committed = {record.value for record in records}
        assert committed >= self.answers.keys(), "an answer left, and is not in the committed log"
        moments = {(each.session, each.now_ms) for each in decisions}
        leases = {(it.key, it.attempt, it.claim) for _, it in history if type(it) is AttemptGranted}
        for order in (decode(value, Order) for value in self.orders):
            if order.kind == "grant":
                is_there = (order.key, order.attempt, order.claim) in leases
                assert is_there, f"a lease left, and is not in the committed log: {order}"
            else:
                is_there = (order.session, order.issued_ms) in moments
                assert is_there, f"an order left, and is not in the committed log: {order}"
        sent = {(it.session, each.now_ms) for each in decisions for it in each.outgoing}
        for command in (decode(value, Command) for value in self.commands):
            is_there = (command.session, command.source_ms) in sent
            assert is_there, f"a command left, and is not in the committed log: {command}"


class Watcher:
    """An operator's client, which watches these sessions from the start, by whichever route."""

    def __init__(self, link, key, sessions, stack):
        self._heard = {session: [] for session in sessions}
        link.bus.present(key)
        for session, heard in self._heard.items():
            stack.enter_context(link.watch(session, heard.append))

    def check(self, decisions):
        for session, heard in self._heard.items():
            told = [each.decision for each in heard]
            stored = [each for each in decisions if each.session == session]
            missed = sorted({it.sequence for it in stored} - {it.sequence for it in told})
            assert told == stored, f"a watcher of {session} heard otherwise, and missed {missed}"
