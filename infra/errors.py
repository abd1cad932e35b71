"""The one error that this package raises."""

from remit.schemas.errors import RemitError


class InfraError(RemitError):
    """A program could not be fetched or started. The message gives the cause and the next step."""
