"""Where the recorder of releases, in tests/compatibility, finds `journalled`."""

from remit.streams.client.journal import journalled

__all__ = ["journalled"]
