"""The error that tells an agent that its task is in a human's hands."""

from collections.abc import Iterator
from contextlib import contextmanager

from remit.schemas.errors import Refusal, RefusalError


class Stopped(RefusalError):
    """The task takes no new step. After a human extends it, run the same code again.

    `cause` is steps, money, tokens, time, loop, confidence, request, verifier or handler. If it
    is taken_over, cancelled or failed, the task has ended for good.
    """

    def __init__(self, detail: str) -> None:
        super().__init__(Refusal.TASK_STOPPED, detail)
        self.args = (detail,)
        self.cause, _, self._text = detail.partition(": ")

    def __str__(self) -> str:
        return self._text


@contextmanager
def as_stopped() -> Iterator[None]:
    try:
        yield
    except RefusalError as why:
        if why.code == Refusal.TASK_STOPPED:
            raise Stopped(why.detail) from None
        raise


class Waiting(BaseException):
    """Ends a handler at a call that waits for a human. No `except Exception` should hold it."""
