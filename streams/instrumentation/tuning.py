"""Tuning Python for a process that is Remit's own. A client never touches these settings."""

import gc

_AFTER_OBJECTS = 50_000


def collect_rarely() -> None:
    """What has been imported lives for ever, and what a batch makes is freed with the batch."""
    gc.freeze()
    gc.set_threshold(_AFTER_OBJECTS)
