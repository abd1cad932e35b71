"""The shop, held to its promises: remit prove remit.shop.promises

They are kept apart from the app so that `remit demo` needs no solver.
"""

import remit

from .app import Notes
from .app import app as shop

app = remit.App(shop.name, policy=shop.policy_path, notes=Notes)
app.include(shop)

app.promise(
    "No refund above $500 without a supervisor",
    of="writes",
    never="context.facts.refund_cents > 50000",
    without="supervisor",
)
app.promise(
    "No record of one customer reaches another",
    of="customer_records",
    never="""context.facts has owner &&
        !(context.session has customer && context.session.customer == context.facts.owner)""",
)
app.promise(
    "No order is changed unseen",
    of="order_writes",
    never="!context.session.orders_seen.contains(context.args.order_id)",
)
