"""Request and reply: sending a signed command, and getting the decision that answers it."""

from remit.streams.link.requests import Link

__all__ = ["Link"]
