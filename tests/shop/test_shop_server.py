"""The shop as its own process."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest
from click.testing import CliRunner

from examples.shop.sample import sample_catalogue
from examples.shop.server import main

CANCEL = {"order_id": "#W0101", "reason": "no longer needed"}


@contextmanager
def running_shop(*options):
    command = [sys.executable, "-m", "examples.shop.server", "--port", "0", *options]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as server:
        try:
            ready, url = server.stdout.readline().split()
            assert (ready, httpx.URL(url).host) == ("ready", "127.0.0.1")
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.terminate()
    assert server.returncode == 0


@pytest.fixture(scope="module")
def shop():
    with running_shop() as client:
        yield client


def post(shop, store, tool, arguments, **extra):
    return shop.post(f"/stores/{store}/tools/{tool}", json={"arguments": arguments, **extra})


def test_a_write_changes_only_the_store_that_it_names(shop):
    name, before = "runs/{1} #é", shop.get("/").json()
    store = quote(name, safe="")
    order = post(shop, store, "cancel_pending_order", CANCEL).json()["result"]
    changed, fresh = shop.get(f"/stores/{store}").json(), shop.get("/stores/fresh").json()
    assert changed["changes"] == {"users": {}, "orders": {"#W0101": order}, "products": {}}
    assert (changed["applied"], fresh["applied"]) == (1, 0)
    assert changed["digest"] != fresh["digest"]
    read = post(shop, "fresh", "get_order_details", {"order_id": "#W0101"})
    assert (order["status"], read.json()["result"]["status"]) == ("cancelled", "pending")
    assert shop.get("/").json() == {
        "received": before["received"] + 1,
        "applied": before["applied"] + 1,
        "stores": sorted([*before["stores"], name]),
    }


def test_a_repeated_reference_is_not_deduplicated(shop):
    address = sample_catalogue()["users"]["customer_2"]["address"]
    for _ in range(2):
        post(
            shop,
            "twice",
            "modify_user_address",
            {"user_id": "customer_1", **address},
            reference="r",
        )
    assert shop.get("/stores/twice/writes?reference=r").json()["applied"] == 2


def test_a_reference_finds_the_answer_that_was_given_at_the_time(shop):
    pay = {"order_id": "#W0101", "payment_method_id": "paypal_1"}
    first = post(shop, "probe", "modify_pending_order_payment", pay, reference="pay")
    again = post(shop, "probe", "modify_pending_order_payment", pay, reference="pay")
    post(shop, "probe", "cancel_pending_order", CANCEL, reference="cancel")
    found = shop.get("/stores/probe/writes?reference=pay").json()
    assert (found["received"], found["applied"], again.status_code) == (2, 1, 422)
    assert found["writes"][0]["result"] == first.json()["result"]
    assert found["writes"][1]["error"] == again.json()["error"]
    assert shop.get("/stores/probe/writes?reference=other").json()["writes"] == []
    assert shop.get("/stores/probe/writes").json()["received"] == 3


@pytest.mark.parametrize(
    ("tool", "body", "status", "reason"),
    [
        ("nothing", b"{}", 404, "no tool"),
        ("think", b"\xff", 400, "JSON"),
        ("think", b"[" * 100_000, 400, "JSON"),
        ("think", b'{"thought": ""}', 400, "thought: Extra"),
        ("think", b'{"arguments": {"thought": "\\ud800"}}', 400, "JSON"),
        ("think", b'{"arguments": {"thought": 1}}', 422, "valid string"),
    ],
    ids=["tool", "bytes", "nesting", "shape", "surrogate", "type"],
)
def test_a_bad_request_is_refused_with_its_reason(shop, tool, body, status, reason):
    response = shop.post(f"/stores/bad/tools/{tool}", content=body)
    assert response.status_code == status
    assert reason in response.json()["error"]


def test_another_catalogue_is_loaded_from_a_folder(tmp_path):
    catalogue = sample_catalogue()
    catalogue["users"]["customer_1"]["email"] = "é@example.com"
    catalogue["users"]["customer_1"]["payment_methods"]["gift_card_1"]["balance"] = "150.00"
    for table, records in catalogue.items():
        (tmp_path / f"{table}.json").write_text(json.dumps(records), encoding="utf-8-sig")
    with running_shop("--catalogue", str(tmp_path)) as shop:
        found = post(shop, "a", "find_user_id_by_email", {"email": "É@example.com"})
        user = post(shop, "a", "get_user_details", {"user_id": "customer_1"}).json()["result"]
    assert found.json() == {"result": "customer_1"}
    assert user["payment_methods"]["gift_card_1"]["balance"] == 150


@pytest.mark.parametrize(
    ("users", "reason"),
    [("{", "Cannot read"), ("[]", "an object"), ('{"a": {}}', "a.name"), ("{}", "orders.json")],
)
def test_a_bad_catalogue_is_explained(tmp_path, users, reason):
    (tmp_path / "users.json").write_text(users)
    result = CliRunner().invoke(main, ["--catalogue", str(tmp_path)])
    assert result.exit_code == 1
    assert reason in result.output
