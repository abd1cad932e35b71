"""The conditions under which the receiver table makes its promises."""

ROWS = ("fence", "key", "lookup", "nothing", "later")
WRITES_PER_TASK = 2 * len(ROWS)
CALLBACK_TOKEN = "from-the-bank"

# How each client and each worker reaches the deciders. One that has only an `address` cannot fall
# back on Kafka, as a `direct` one can.
ROUTES = {
    "direct": {"client": ("address", "direct", "address"), "outbox": ("direct", "direct")},
    "topic": {"client": ("topic", "topic", "topic"), "outbox": ("topic", "topic")},
    "both": {"client": ("address", "direct", "topic"), "outbox": ("direct", "topic")},
}

TIMEOUT_S = 3
LONGEST_FREEZE_S = 9  # past the groups' session time-out, so the frozen lose their partitions
LATEST_LANDING_S = 6
# Only a fence promises anything about a write that lands after deadline + settle. So the other
# rows wait out the worst that can meet one write, and the fence waits for nothing.
SETTLE_S = LONGEST_FREEZE_S + LATEST_LANDING_S

WAIT_S = 2
WAITS_EVERY = 7  # so the writes that wait fall in every row


def row_of(write):
    return ROWS[write % len(ROWS)]
