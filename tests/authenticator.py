"""A passkey in software. tests/web/test_passkeys.py uses Chromium's instead."""

import base64
import json
import secrets
from hashlib import sha256
from urllib.parse import urlsplit

import cbor2
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from remit.schemas.passkeys import Assertion, Passkey

ORIGIN = "https://remit.example.com"
PRESENT, VERIFIED = 0x01, 0x04


class Device:
    def __init__(self, origin=ORIGIN):
        self._secret = Ed25519PrivateKey.generate()
        cose = {1: 1, 3: -8, -1: 6, -2: self._secret.public_key().public_bytes_raw()}
        self.passkey = Passkey(secrets.token_bytes(16), cbor2.dumps(cose), origin)

    def sign(self, challenge, *, origin=None, flags=PRESENT | VERIFIED):
        origin, site = origin or self.passkey.origin, urlsplit(self.passkey.origin).hostname
        asked = base64.urlsafe_b64encode(challenge).decode().rstrip("=")
        said = json.dumps({"type": "webauthn.get", "challenge": asked, "origin": origin}).encode()
        data = sha256(site.encode()).digest() + bytes([flags]) + bytes(4)
        signature = self._secret.sign(data + sha256(said).digest())
        return Assertion(self.passkey.credential_id, said, data, signature)
