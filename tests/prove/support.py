"""Small apps to prove things about."""

import remit
from remit.apps.prove.prover import Prover
from remit.policy.cedar.policy import Policy
from remit.policy.contracts.manifest import Manifest

ANY = "(principal, action, resource)"
SUPERVISED = f'@id("large") permit {ANY} when {{ context.approvals.contains("supervisor") }};'


def alone_when(condition, name="small"):
    return f'@id("{name}") @unattended permit {ANY} when {{ {condition} }};'


def forbid_when(condition):
    return f'@id("no") forbid {ANY} when {{ {condition} }};'


SMALL = alone_when("context.args.cents <= 5000") + SUPERVISED


def desk(folder, policy=SMALL, kind=int, time_zone="UTC", **options):
    """One tool, `refund`. `app.paid` has what it was called with."""
    path = folder / f"{len(list(folder.iterdir()))}.cedar"
    path.write_text(policy)
    app = remit.App("desk", policy=path, time_zone=time_zone)
    app.paid = []

    @app.external(**options)
    async def refund(order_id: str, cents: kind) -> None:
        app.paid.append(cents)

    return app


def prover_of(applied):
    manifest = Manifest.of(applied)
    return Prover(applied, manifest, Policy(applied.policy, manifest))
