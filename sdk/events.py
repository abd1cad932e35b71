"""Every event that Remit itself records, for subscribers and views to match on."""

from typing import TYPE_CHECKING

from remit.schemas.catalogue import LATEST
from remit.schemas.envelopes import Decision as Decision
from remit.schemas.envelopes import Payload as Payload
from remit.schemas.model import Event as Event

if TYPE_CHECKING:  # type checkers cannot follow the catalogue
    from remit.schemas.assignments import *  # noqa: F403
    from remit.schemas.delegation import *  # noqa: F403
    from remit.schemas.domains import *  # noqa: F403
    from remit.schemas.erasure import *  # noqa: F403
    from remit.schemas.forecasts import *  # noqa: F403
    from remit.schemas.formats import *  # noqa: F403
    from remit.schemas.hand_offs import *  # noqa: F403
    from remit.schemas.limits import *  # noqa: F403
    from remit.schemas.operations import *  # noqa: F403
    from remit.schemas.outages import *  # noqa: F403
    from remit.schemas.partitions import *  # noqa: F403
    from remit.schemas.passkeys import *  # noqa: F403
    from remit.schemas.provenance import *  # noqa: F403
    from remit.schemas.restoring import *  # noqa: F403
    from remit.schemas.retention import *  # noqa: F403
    from remit.schemas.rollout import *  # noqa: F403
    from remit.schemas.sagas import *  # noqa: F403
    from remit.schemas.settlements import *  # noqa: F403
    from remit.schemas.stops import *  # noqa: F403
    from remit.schemas.tasks import *  # noqa: F403
    from remit.schemas.verdicts import *  # noqa: F403
    from remit.schemas.waits import *  # noqa: F403
else:
    _events = {model.__name__: model for model in LATEST if issubclass(model, Event)}
    globals().update(_events)
    __all__ = sorted([*_events, "Decision", "Event", "Payload"])
