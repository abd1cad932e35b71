"""Whether REMIT_PUBLIC_KEY is its namespace's own, and a reader with it can read from the start."""

from contextlib import closing
from itertools import chain

from remit.schemas.envelopes import Record
from remit.streams import log
from remit.streams.attestation_check import AttestationCheck
from remit.streams.checks.findings import Finding
from remit.streams.kafka import topics
from remit.streams.settings import Settings


def check_public_key(settings: Settings, public_key: str) -> Finding:
    """By each partition's first decision that nobody has vouched for. One forgery fails nothing."""
    check, firsts = AttestationCheck(settings, public_key), list[Record]()
    vouched = dict(enumerate(check.trusted().ends))
    ends = log.ends(settings, "events", [*range(topics.describe(settings).partitions)])
    for number in ends:
        with closing(log.read(settings, "events", {number: vouched.get(number, 0)}, ends)) as read:
            firsts += filter(None, [next(chain.from_iterable(read), None)])
    failed = [record for record in firsts if check.first_unattested([record])]
    if not (firsts or vouched):
        return Finding("public key", "skip", "Nothing has been decided, so any key would do.")
    if not vouched and any(record.attestation is None for record in failed):
        what = (
            "The log begins with decisions that have no attestation, and nothing vouches for them."
        )
        mend = "Check REMIT_PUBLIC_KEY. If it is right, run once:"
        return Finding("public key", "fail", what, mend, "remit secret vouch")
    if not vouched and len(failed) == len(firsts):
        what = f"No decider of {settings.namespace} has signed with REMIT_PUBLIC_KEY."
        return Finding("public key", "fail", what, "Set it from:", "remit secret public-key")
    return Finding("public key", "ok", "It is the namespace's own.")
