"""Commands and events that forget a person. None holds the person's name."""

from remit.schemas.model import Event, Intent, Name, schema

ERASURE = "_erasure/"  # and a key's id: the session that holds the receipt


@schema(650)
class Erase(Intent, frozen=True):
    """A human closes a session that is encrypted under this key, or says that the key is gone."""

    key_id: Name
    destroyed: bool = False


@schema(651)
class ErasureBegan(Event, frozen=True):
    """The session takes no new work. Its open operations may finish."""

    key_id: str
    by: str


@schema(652)
class Erased(Event, frozen=True):
    """The receipt: a decider looked for the key and found it gone. Drop what it ever opened."""

    key_id: str
    by: str
