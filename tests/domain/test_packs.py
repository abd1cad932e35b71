import pytest

import remit
import remit.testing
from tests.domain.wallet import Deposited, add_wallet, deposit, take


@pytest.fixture
def pack():
    pack = remit.Pack("wallets", policy="wallet.cedar")
    add_wallet(pack)
    return pack


@pytest.fixture
def app(tmp_path):
    policy = tmp_path / "cafe.cedar"
    policy.write_text(
        '@id("no-coffee") forbid (principal, action == Action::"spend", resource)\n'
        'when { context.args has on && context.args.on == "coffee" }; // with no line break'
    )
    return remit.App("cafe", policy=policy)


async def test_an_app_takes_a_packs_tools_events_views_verifier_and_policy(app, pack):
    @pack.view(version=1, types=["cafe.Deposited"])
    def paid_in(total: int | None, event) -> int:
        return (total or 0) + event.data.cents

    @pack.verifier
    async def never(claim: remit.Claim) -> remit.Verdict:
        return remit.Verdict(False, "Not yet.")

    app.include(pack)
    async with remit.testing.runtime(app) as runtime:
        await deposit(runtime.client, "w", 5, 6)
        [heard] = await take(runtime.client.subscribe(types=[Deposited], app=app), 1)
        assert (heard.type, runtime.view(paid_in)) == ("cafe.Deposited", {"w": 11})
        async with runtime.client.task("w", agent="a") as run:
            assert (await run.step("s").submit("spend", cents=1, on="coffee")).rule == "no-coffee"
            assert (await run.complete()).verifier == "never"


def test_a_pack_can_hold_packs_and_a_name_is_never_taken_twice(app, pack):
    bundle = remit.Pack("bundle")
    bundle.include(pack)
    app.include(bundle)
    assert '@id("deposits")' in app.manifest().policy
    with pytest.raises(remit.RemitError, match="cafe already has a tool called deposit"):
        app.include(pack)
