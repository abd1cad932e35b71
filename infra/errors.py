"""The one error that this package raises."""


class InfraError(RuntimeError):
    """A program could not be fetched or started. The message gives the cause and the next step."""
