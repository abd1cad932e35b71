"""`journalled` as the recorder of releases, in tests/compatibility, calls it."""

from typing import Any

from remit.streams.client import journal


async def journalled(run: Any, *args: Any, **kwargs: Any) -> Any:
    return await journal.journalled(run.channel, *args, **kwargs)
