"""An open operation goes over to the version of its tool that a release put in force."""

from remit.schemas.envelopes import Payload
from remit.schemas.model import Event, schema


@schema(980, since=2)
class Upcast(Event, frozen=True):
    """The same values under the new version's names. Its approvals stand."""

    key: str
    tool_version: str
    args: Payload
    fingerprint: bytes
    earlier_args: tuple[Payload, ...]
