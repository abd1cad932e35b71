"""Canonical JSON (RFC 8785), and hashes whose inputs cannot be mistaken for one another."""

import hashlib
import hmac
import json
import math
from contextlib import suppress
from functools import lru_cache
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
    try:
        if _is_plain(value, MAX_DEPTH):
            return msgspec.json.encode(value, order="sorted")
        _check(value, MAX_DEPTH)
        return rfc8785.dumps(value)
    except (rfc8785.CanonicalizationError, UnicodeError) as error:
        raise RefusalError(Refusal.BAD_PAYLOAD, _why(error)) from None


def exact(value: Json) -> bytes:
    """For a result, which is kept and never judged, and so may hold any number.

    2.0 stays apart from 2. NaN and the infinities become their names, which pydantic reads.
    """
    with suppress(RefusalError):
        if not _has_whole_float(value, MAX_DEPTH):
            return canonical(value)
    try:
        return msgspec.json.encode(_finite(value, MAX_DEPTH), order="sorted")
    except (TypeError, ValueError) as error:
        raise RefusalError(Refusal.BAD_PAYLOAD, _why(error)) from None


def _has_whole_float(value: Json, depth: int) -> bool:
    if not isinstance(value, dict | list | tuple):
        return type(value) is float and value.is_integer()
    members = value.values() if isinstance(value, dict) else value
    return depth > 0 and any(_has_whole_float(each, depth - 1) for each in members)


def _finite(value: Json, depth: int) -> Json:
    if not isinstance(value, dict | list | tuple):
        return json.dumps(value) if type(value) is float and not math.isfinite(value) else value
    if not depth:
        raise RefusalError(Refusal.BAD_PAYLOAD, TOO_DEEP)
    if isinstance(value, dict):
        return {key: _finite(each, depth - 1) for key, each in value.items()}
    return [_finite(each, depth - 1) for each in value]


def _is_plain(value: Json, depth: int) -> bool:
    """With no floats, large numbers or keys beyond ASCII, sorted JSON is already canonical."""
    kind = type(value)
    if kind is dict:
        members = value.values()
        for key in value:
            if type(key) is not str or not key.isascii():
                return False
    elif kind is list:
        members = value
    elif kind is int:
        return bool(-MAX_INTEGER <= value <= MAX_INTEGER)
    else:
        return kind is str or kind is bool or value is None
    return depth > 0 and all(type(each) is str or _is_plain(each, depth - 1) for each in members)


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
    return hmac.digest(secret, _joined(purpose, parts), "sha256")


def signed_with(secret: bytes, purpose: str, namespace: str, data: bytes) -> bytes:
    """The same as `keyed`, but faster. It remembers `secret`, so never give it an erasure key."""
    mac = _begun(secret, purpose, namespace).copy()
    mac.update(len(data).to_bytes(4) + data)
    return mac.digest()


@lru_cache(maxsize=4096)
def _begun(secret: bytes, purpose: str, namespace: str) -> hmac.HMAC:
    return hmac.new(secret, _joined(purpose, (namespace,)), "sha256")


def sha256(stored: bytes) -> bytes:
    """The plain hash of stored bytes, so that `sha256sum` can check a chain link or a blob."""
    return hashlib.sha256(stored).digest()


def operation_key(namespace: str, session: str, agent: str, task: str, name: str) -> str:
    """An operation's identity. It never comes from the arguments."""
    return digest("remit.operation", namespace, session, agent, task, name)[:16].hex()
