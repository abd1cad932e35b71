"""The shop's rules, on its own catalogue."""

import pytest

from examples.shop.sample import sample_catalogue
from examples.shop.store import Refusal, Store
from examples.shop.tools import call

SMALL, LARGE, DELIVERED, CAMERA, GIFTED, PROCESSED = (f"#W010{n}" for n in (1, 2, 3, 4, 5, 7))
ADDRESS = dict.fromkeys(["address1", "address2", "city", "state", "country", "zip"], "new")


def cancel(order, reason="no longer needed"):
    return "cancel_pending_order", {"order_id": order, "reason": reason}


def pay(order, method):
    return "modify_pending_order_payment", {"order_id": order, "payment_method_id": method}


def send_back(order, items, method="credit_card_1"):
    arguments = {"order_id": order, "item_ids": items, "payment_method_id": method}
    return "return_delivered_order_items", arguments


def swap(order, items, new_items, method="gift_card_1"):
    arguments = send_back(order, items, method)[1] | {"new_item_ids": new_items}
    return "modify_pending_order_items", arguments


def exchange(*arguments):
    return "exchange_delivered_order_items", swap(*arguments)[1]


def gift_balance(store):
    return store.get("users", "customer_1")["payment_methods"]["gift_card_1"]["balance"]


@pytest.fixture
def store():
    catalogue = sample_catalogue()
    yield Store(catalogue)
    assert catalogue == sample_catalogue(), "a store changed the catalogue that it shares"


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (cancel("W0101"), "no order"),
        (cancel(PROCESSED), "not 'pending'"),
        (cancel(SMALL, "too dear"), "reason must be"),
        (("modify_pending_order_address", {"order_id": DELIVERED, **ADDRESS}), "not 'pending'"),
        (("modify_user_address", {"user_id": "nobody", **ADDRESS}), "no user"),
        (pay(SMALL, "paypal_2"), "no payment method"),
        (pay(SMALL, "credit_card_1"), "already uses"),
        (pay(LARGE, "gift_card_1"), "holds 150.00, and 1163.00 is due"),
        (swap(SMALL, ["mug-blue"] * 2, ["mug-white"] * 2), "has 1 of 'mug-blue', not 2"),
        (swap(SMALL, ["mug-blue"], []), "differ in length"),
        (swap(SMALL, ["mug-blue"], ["mug-gold"]), "not an available variant"),
        (swap(SMALL, ["mug-blue"], ["lamp-brass"]), "not an available variant"),
        (swap(LARGE, ["laptop-13in"], ["laptop-15in"]), "250.00 is due"),
        (send_back(SMALL, ["mug-blue"]), "not 'delivered'"),
        (send_back(DELIVERED, ["kettle-1l"], "paypal_1"), "original payment method"),
        (send_back(DELIVERED, ["mug-white"] * 3), "has 2 of"),
        (exchange(DELIVERED, ["kettle-1l"], ["kettle-2l"], "paypal_2"), "no payment method"),
        (send_back(DELIVERED, "kettle-1l"), "item_ids: Input should be a valid list"),
        (("get_order_details", {}), "order_id: Missing"),
        (("think", {"thought": "", "store": "x"}), "store: Unexpected"),
        (("get_product_details", {"product_id": "mug-blue"}), "no product"),
        (("refund_everything", {}), "no tool"),
    ],
)
def test_a_refusal_gives_its_reason_and_changes_nothing(store, step, reason):
    before = store.digest()
    with pytest.raises(Refusal, match=reason):
        call(store, *step)
    assert store.digest() == before


@pytest.mark.parametrize(
    "step",
    [
        cancel(SMALL),
        pay(SMALL, "paypal_1"),
        swap(SMALL, ["mug-blue"], ["mug-blue"]),
        send_back(DELIVERED, ["mug-white"] * 2),
        exchange(CAMERA, ["camera-zoom"], ["camera-prime"]),
    ],
)
def test_a_blind_retry_of_a_write_reads_as_a_failure(store, step):
    assert call(store, *step) == store.changes()["orders"][step[1]["order_id"]]
    with pytest.raises(Refusal):
        call(store, *step)


def test_cancelling_refunds_every_entry_even_a_refund(store):
    call(store, *pay(GIFTED, "paypal_1"))
    assert gift_balance(store) == 150 + 129
    history = call(store, *cancel(GIFTED))["payment_history"]
    assert [entry["transaction_type"] for entry in history] == ["payment"] * 2 + ["refund"] * 4
    assert gift_balance(store) == 150 + 3 * 129


def test_a_swap_moves_the_difference_and_an_exchange_only_notes_it(store):
    order = call(store, *swap(SMALL, ["lamp-steel"], ["lamp-brass"]))
    assert (order["items"][1]["options"], gift_balance(store)) == ({"finish": "brass"}, 134.5)
    order = call(store, *exchange(CAMERA, ["camera-zoom"], ["camera-prime"]))
    assert (order["exchange_price_difference"], gift_balance(store)) == (-150, 134.5)


def test_a_customer_is_found_at_their_current_address(store):
    name = {"first_name": "CUSTOMER", "last_name": "1"}
    call(store, "modify_user_address", {"user_id": "customer_1", **ADDRESS})
    assert call(store, "find_user_id_by_name_zip", {**name, "zip": "new"}) == "customer_1"
    with pytest.raises(Refusal):
        call(store, "find_user_id_by_name_zip", {**name, "zip": "10001"})


def test_a_write_that_is_undone_leaves_the_digest_as_it_was(store):
    before, home = store.digest(), store.get("users", "customer_1")["address"]
    call(store, "modify_user_address", {"user_id": "customer_1", **ADDRESS})
    assert store.digest() != before
    call(store, "modify_user_address", {"user_id": "customer_1", **home})
    assert store.digest() == before


@pytest.mark.parametrize(
    ("expression", "answer"),
    [(" 2 + 2", "4.0"), ("-(1 + 2) / 7", "-0.43"), ("2 ** 10 // 3", "341.0"), (".1 + .2", "0.3")],
)
def test_arithmetic_is_rounded_to_two_places(store, expression, answer):
    assert call(store, "calculate", {"expression": expression}) == answer


@pytest.mark.parametrize(
    "expression",
    [
        *["", "1 +", "1/0", "abs(1)", "1e3", "...", "()", "1(2)", "(-8)**.5", "9**9**9**9"],
        *["10.**308*10", "(" * 400 + "1" + ")" * 400, "-" * 999 + "1", "1+" * 600 + "1"],
    ],
    ids=lambda expression: expression[:12],
)
def test_what_is_not_modest_arithmetic_is_refused(store, expression):
    with pytest.raises(Refusal):
        call(store, "calculate", {"expression": expression})
