"""Standard Webhooks signatures."""

import base64
import binascii
import hmac
import time

from remit.apps.operation import Retry
from remit.outbox.connectors.secrets import Revealed, Secret


def signature_headers(
    signing: Secret, revealed: Revealed, message_id: str, body: bytes
) -> dict[str, str]:
    timestamp = str(int(time.time()))
    signatures = signatures_of(signing, revealed, message_id, timestamp, body)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(signatures),
    }


def signatures_of(
    signing: Secret, revealed: Revealed, message_id: str, timestamp: str, body: bytes
) -> list[str]:
    """The variable may hold several secrets with spaces between, while one replaces another."""
    content = f"{message_id}.{timestamp}.".encode(errors="replace") + body
    signatures = []
    for secret in revealed.value(signing).split():
        revealed.hide(encoded := secret.removeprefix("whsec_"))
        try:
            key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        except (binascii.Error, ValueError):
            key = b""
        if not key:
            raise Retry(f"{signing.variable} must be whsec_ followed by base64.")
        signatures.append("v1," + base64.b64encode(hmac.digest(key, content, "sha256")).decode())
    return signatures
