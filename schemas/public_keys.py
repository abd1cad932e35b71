"""Ed25519: signatures that anyone can check, and that only the holder of a secret can make."""

import re
from functools import lru_cache

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ed25519

from remit.schemas.hashing import keyed

PUBLIC_KEY = r"\Aed25519:[0-9a-f]{64}\Z"
SIGNATURE_BYTES = 64


class SigningKey:
    """Sign only a `digest`, whose purpose keeps one kind of statement apart from the others."""

    def __init__(self, secret: str, namespace: str) -> None:
        seed = keyed(secret.encode(), "remit.seal-key", namespace)
        self._private = ed25519.Ed25519PrivateKey.from_private_bytes(seed)
        self.public = "ed25519:" + self._private.public_key().public_bytes_raw().hex()

    def sign(self, statement: bytes) -> bytes:
        return self._private.sign(statement)


@lru_cache(maxsize=1024)  # the decisions of a batch share one signature
def is_signed(public_key: str, statement: bytes, signature: bytes) -> bool:
    if not re.match(PUBLIC_KEY, public_key):
        return False
    raw = bytes.fromhex(public_key.partition(":")[2])
    try:
        ed25519.Ed25519PublicKey.from_public_bytes(raw).verify(signature, statement)
    except InvalidSignature:
        return False
    return True
