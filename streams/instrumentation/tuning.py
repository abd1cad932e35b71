"""Tuning Python for a process that is Remit's own. A client never touches these settings."""

import gc
import sys

_AFTER_OBJECTS = 50_000
_SWITCH_S = 0.0005


def collect_rarely() -> None:
    """What has been imported lives for ever, and what a batch makes is freed with the batch."""
    gc.freeze()
    gc.set_threshold(_AFTER_OBJECTS)


def switch_threads_promptly() -> None:
    """A thread that has Kafka's answer would otherwise wait 5 ms for a busy event loop."""
    sys.setswitchinterval(_SWITCH_S)
