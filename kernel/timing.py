"""The protocol's durations."""

# No two machines' clocks may differ by more than this. Every wait on a deadline adds it.
CLOCK_SKEW_MS = 1_000
# From the decision to lease an attempt until the worker starts it.
DELIVERY_MS = 2_000
# An order that has not been answered is issued again, ever more slowly.
REISSUE_MS = 5_000
MAX_BACK_OFF_MS = 300_000
# After this many unanswered orders a human is told: about twenty minutes for a missing worker.
MAX_ORDERS = 9
# Work that waits for the blob store is tried again at least this often.
MAX_OUTAGE_BACK_OFF_MS = 60_000
RETRY_MS = 500
MAX_RETRY_AFTER_MS = 3_600_000
MAX_COMMAND_LIFE_MS = 3_600_000
# The longest that a command's id is remembered. It outlasts a clock in the wrong time zone.
MAX_MEMORY_MS = 86_400_000


def back_off(first_ms: int, tries: int) -> int:
    return min(first_ms << min(tries, 20), MAX_BACK_OFF_MS)


def jitter(delay_ms: int, key: str) -> int:
    """Up to a quarter more, so that operations that failed together do not retry together."""
    return delay_ms + delay_ms * int(key[:2], 16) // 1024
