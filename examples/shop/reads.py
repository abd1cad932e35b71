"""The nine tools that leave the store as it is."""

from .calculator import evaluate
from .store import Record, Refusal, Store


def find_user_id_by_email(store: Store, /, email: str) -> str:
    for user_id, user in store.all("users").items():
        if user["email"].lower() == email.lower():
            return user_id
    raise Refusal("no user has that email")


def find_user_id_by_name_zip(store: Store, /, first_name: str, last_name: str, zip: str) -> str:
    for user_id, user in store.all("users").items():
        if (
            user["name"]["first_name"].lower() == first_name.lower()
            and user["name"]["last_name"].lower() == last_name.lower()
            and user["address"]["zip"] == zip
        ):
            return user_id
    raise Refusal("no user has that name and zip")


def get_user_details(store: Store, /, user_id: str) -> Record:
    return store.get("users", user_id)


def get_order_details(store: Store, /, order_id: str) -> Record:
    return store.get("orders", order_id)


def get_product_details(store: Store, /, product_id: str) -> Record:
    return store.get("products", product_id)


def list_all_product_types(store: Store, /) -> dict[str, str]:
    ids = {product["name"]: product["product_id"] for product in store.all("products").values()}
    return dict(sorted(ids.items()))


def calculate(store: Store, /, expression: str) -> str:
    return str(round(evaluate(expression), 2))


def think(store: Store, /, thought: str) -> str:
    return ""


def transfer_to_human_agents(store: Store, /, summary: str) -> str:
    return "Transfer successful"
