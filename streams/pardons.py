"""A reader's knowledge of which decisions have been pardoned."""

from remit.kernel.partition.pardons import pardons_in
from remit.streams import log
from remit.streams.settings import Settings


class PardonedHashes:
    """A miss reads the control topic again, so a reader of a sound ledger never reads it at all."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._known = settings, frozenset[bytes]()

    def __contains__(self, digest: object) -> bool:
        if digest not in self._known:
            control = log.everything(self._settings, "control")
            pardons = pardons_in(control, self._settings.keyring())
            self._known = frozenset(mark.hash for each in pardons for mark in each.marks)
        return digest in self._known
