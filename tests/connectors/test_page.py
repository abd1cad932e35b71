import re

import psycopg

import remit.testing
from tests.connectors.support import PAGE, page_names


async def test_the_examples_on_the_page_run(endpoint, database_url, tmp_path, monkeypatch):
    text, page = PAGE.read_text(encoding="utf-8"), page_names(tmp_path)
    monkeypatch.setenv("PAYMENTS_URL", endpoint.url)
    monkeypatch.setenv("PAYMENTS_TOKEN", "a-token")
    monkeypatch.setenv("DATABASE_URL", database_url)
    with psycopg.connect(database_url) as db:
        db.execute(re.search(r"```sql\n(.*?)```", text, re.DOTALL)[1])
        db.execute("CREATE TABLE credits (account text, cents int)")

    async with remit.testing.runtime(page["app"]) as it, it.client.task("t", agent="a") as run:
        assert await run.step("refund").call("refund", order_id="A1", cents=5) == {"ok": True}
        assert await run.step("credit").call("credit", account="a", cents=5) == 1
    assert [each.path for each in endpoint.requests] == ["/orders/A1/refunds"]
