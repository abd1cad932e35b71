"""The names under which erasure keys are stored. They are part of the stored format."""

from remit.schemas.hashing import digest

KEYS = "keys/"


def key_name(key_id: str) -> str:
    """Where the blob store keeps an erasure key."""
    return KEYS + digest("remit.erasure-key", key_id).hex()


def tombstone(key_name: str) -> str:
    """Where an erasure notes that a key is gone for good."""
    return f"erased/{key_name}"


def write_off(key_name: str) -> str:
    """Where an operator notes that a key is lost. Unlike an erased one, it may be put back."""
    return f"written-off/{key_name}"
