"""Canonical JSON (RFC 8785), and hashes whose inputs cannot be mistaken for one another."""

import hashlib
import hmac
from typing import Any, TypeAlias

import msgspec
import rfc8785

from remit.schemas.errors import Refusal, RefusalError

Json: TypeAlias = Any

MAX_DEPTH = 64
TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
MAX_INTEGER = 2**53 - 1
_FIRST_WITH_EXPONENT = 1e21


def canonical(value: Json) -> bytes:
    _check(value, MAX_DEPTH)
    try:
        return rfc8785.dumps(value)
    except (rfc8785.CanonicalizationError, UnicodeError) as error:
        raise RefusalError(Refusal.BAD_PAYLOAD, _why(error)) from None


def parse(data: bytes) -> Json:
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise RefusalError(Refusal.BAD_PAYLOAD, "the bytes are not JSON") from None


def _check(value: Json, depth: int) -> None:
    if isinstance(value, dict | list | tuple):
        if not depth:
            raise RefusalError(Refusal.BAD_PAYLOAD, TOO_DEEP)
        for item in value.values() if isinstance(value, dict) else value:
            _check(item, depth - 1)
    elif isinstance(value, float) and MAX_INTEGER < abs(value) < _FIRST_WITH_EXPONENT:
        # It would be written with no exponent, and read back as an integer that is refused.
        raise RefusalError(Refusal.BAD_PAYLOAD, _why(rfc8785.IntegerDomainError(0)))


def _why(error: Exception) -> str:
    match error:
        case rfc8785.IntegerDomainError():
            return "a whole number is past 2^53; send it as a string"
        case rfc8785.FloatDomainError():
            return "NaN and infinity are not JSON numbers"
        case _:
            return "a value has no JSON form"


def _joined(purpose: str, parts: tuple[str | bytes, ...]) -> bytes:
    """The purpose and each part, each after its length in four big-endian bytes."""
    pieces: list[bytes] = []
    for part in (purpose, *parts):
        data = part.encode() if isinstance(part, str) else part
        pieces += (len(data).to_bytes(4), data)
    return b"".join(pieces)


def digest(purpose: str, *parts: str | bytes) -> bytes:
    return hashlib.sha256(_joined(purpose, parts)).digest()


def keyed(secret: bytes, purpose: str, *parts: str | bytes) -> bytes:
    return hmac.new(secret, _joined(purpose, parts), "sha256").digest()


def sha256(stored: bytes) -> bytes:
    """The plain hash of stored bytes, so that `sha256sum` can check a chain link or a blob."""
    return hashlib.sha256(stored).digest()


def operation_key(namespace: str, session: str, agent: str, task: str, name: str) -> str:
    """An operation's identity. It never comes from the arguments."""
    return digest("remit.operation", namespace, session, agent, task, name)[:16].hex()
