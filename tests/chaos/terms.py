"""The conditions under which the receiver table makes its promises."""

ROWS = ("fence", "key", "lookup", "nothing")
WRITES_PER_TASK = 2 * len(ROWS)

TIMEOUT_S = 3
LONGEST_FREEZE_S = 9  # past the groups' session time-out, so the frozen lose their partitions
LATEST_LANDING_S = 6
# Only a fence promises anything about a write that lands after deadline + settle. So the other
# rows wait out the worst that can meet one write, and the fence waits for nothing.
SETTLE_S = LONGEST_FREEZE_S + LATEST_LANDING_S


def row_of(write):
    return ROWS[write % len(ROWS)]
