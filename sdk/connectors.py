"""Ready-made ways to write to a receiver. `Postgres` and `Stripe` each need their extra."""

from importlib import import_module
from typing import TYPE_CHECKING

from remit.outbox.connectors.http import Http
from remit.outbox.connectors.notices import notify, notify_mail, notify_slack
from remit.outbox.connectors.secrets import Secret
from remit.outbox.connectors.signatures import StandardWebhooks, StripeSignature
from remit.outbox.connectors.smtp import Smtp

__all__ = [
    "Http",
    "Secret",
    "Smtp",
    "StandardWebhooks",
    "StripeSignature",
    "notify",
    "notify_mail",
    "notify_slack",
]

if TYPE_CHECKING:
    from remit.outbox.connectors.postgres import Postgres as Postgres
    from remit.outbox.connectors.stripe import Stripe as Stripe
else:

    def __getattr__(name):
        if name not in ("Postgres", "Stripe"):
            raise AttributeError(f"module 'remit.connectors' has no attribute {name!r}")
        extra = name.lower()
        try:
            return getattr(import_module(f"remit.outbox.connectors.{extra}"), name)
        except ModuleNotFoundError as error:
            raise ImportError(f"{name} needs Remit installed with its `{extra}` extra.") from error
