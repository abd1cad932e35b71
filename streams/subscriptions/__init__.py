"""Following the events topic, as a service that reacts to what Remit decides."""

from remit.streams.subscriptions.subscription import OWN_TYPES, Subscription

__all__ = ["OWN_TYPES", "Subscription"]
