"""Reading a view that goes by a field: every session's part, and a page of what they come to."""

import base64
from collections.abc import Callable, Mapping, Sequence

from remit.apps.views import S
from remit.projections.engine.redis_layout import Build
from remit.projections.queries.reader import MAX_PAGE, Page, Reader
from remit.schemas.errors import RemitError


async def rows_in(
    reader: Reader, build: Build, ranges: Sequence[str], keep: Callable[[str, bytes], bool] | None
) -> dict[str, bytes]:
    rows: dict[str, bytes] = {}
    after = None
    while True:
        page = await reader.page(build, ranges, after=after, limit=MAX_PAGE, keep=keep)
        rows.update(page.items)
        if (after := page.next) is None:
            return rows


def page_of(
    states: Mapping[str, S], prefix: str, after: str | None, limit: int
) -> Page[tuple[str, S]]:
    if not 1 <= limit <= MAX_PAGE:
        raise RemitError(f"A page holds 1 to {MAX_PAGE} items, not {limit}.")
    try:  # it begins with a space, so that an empty key has a cursor too
        last = base64.b64decode(after, b"-_", validate=True).decode()[1:] if after else None
    except ValueError:
        raise RemitError("That is no page's `next`. Start again from the first page.") from None
    keys = [key for key in states if key.startswith(prefix)]
    rest = [key for key in keys if last is None or key > last]
    cursor = base64.urlsafe_b64encode(f" {rest[limit - 1]}".encode()) if rest[limit:] else None
    items = [(key, states[key]) for key in rest[:limit]]
    return Page(items, cursor.decode() if cursor else None, len(keys))
