"""Checking that a callback came from the receiver: Standard Webhooks, and Stripe's scheme."""

import hmac
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from remit.outbox.connectors.secrets import Revealed, Secret, require_secret
from remit.outbox.connectors.webhooks import signatures_of


@dataclass(frozen=True)
class SharedSecret:
    """The variable may hold several secrets with spaces between, while one replaces another.

    A callback whose time is over `tolerance` seconds from this machine's is refused.
    """

    secret: Secret
    tolerance: float = 300

    def __post_init__(self) -> None:
        require_secret("the callbacks' secret", self.secret or "")

    def is_recent(self, timestamp: str) -> bool:
        is_number = timestamp.isascii() and timestamp.isdigit() and len(timestamp) < 20
        return is_number and abs(time.time() - int(timestamp)) <= self.tolerance


class StandardWebhooks(SharedSecret):
    def __call__(self, headers: Mapping[str, str], body: bytes, /) -> bool:
        message_id, timestamp = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
        expected = signatures_of(self.secret, Revealed(), message_id, timestamp, body)
        given = headers.get("webhook-signature", "").split()
        return self.is_recent(timestamp) and _any_match(expected, given)


class StripeSignature(SharedSecret):
    def __call__(self, headers: Mapping[str, str], body: bytes, /) -> bool:
        parts = [it.strip().partition("=") for it in headers.get("stripe-signature", "").split(",")]
        timestamp = next((value for name, _, value in parts if name == "t"), "")
        secrets = Revealed().value(self.secret).split()
        if not self.is_recent(timestamp):
            return False
        content = f"{timestamp}.".encode() + body
        expected = [hmac.digest(secret.encode(), content, "sha256").hex() for secret in secrets]
        return _any_match(expected, [value for name, _, value in parts if name == "v1"])


def _any_match(expected: Iterable[str], given: list[str]) -> bool:
    return any(hmac.compare_digest(it, each) for it in expected for each in given if each.isascii())
