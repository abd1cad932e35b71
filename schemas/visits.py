"""Visits to the console."""

from remit.schemas.model import Change, Name, schema


@schema(903, since=2)
class SignedOut(Change, frozen=True):
    """Every visit begun with this key has ended. The key itself is as good as before."""

    key_id: Name
