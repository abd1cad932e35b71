"""Ready-made ways to write to a receiver. `Postgres` needs the `postgres` extra."""

from typing import TYPE_CHECKING

from remit.outbox.connectors.http import Http
from remit.outbox.connectors.notices import notify
from remit.outbox.connectors.secrets import Secret
from remit.outbox.connectors.smtp import Smtp

__all__ = ["Http", "Secret", "Smtp", "notify"]

if TYPE_CHECKING:
    from remit.outbox.connectors.postgres import Postgres as Postgres
else:

    def __getattr__(name):
        if name != "Postgres":
            raise AttributeError(f"module 'remit.connectors' has no attribute {name!r}")
        try:
            from remit.outbox.connectors.postgres import Postgres
        except ModuleNotFoundError as error:
            raise ImportError(
                "Postgres needs Remit installed with its `postgres` extra."
            ) from error
        return Postgres
