"""The steps of a rotation, out of order or half done."""

import pytest

import remit
from remit.schemas.partitions import Describe
from tests.archive.support import archive, changed
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import apply, serving
from tests.keys.support import free_port, with_new_secret, without_root


async def refused(settings, *words):
    return " ".join((await cli(settings, *words, code=1)).split())


async def test_no_step_seems_to_work_before_its_turn(settings):
    await apply(app := bank_app(Bank()), settings)
    second = with_new_secret(settings)
    third = with_new_secret(second)
    await cli(settings, "key", "agent:a")
    async with serving(app, third, "decider"):
        assert "never in force" in await refused(third, "secret", "rotate", "--window", "0")
        assert "not yet in force" in await refused(second, "key", "renew", "agent:a:1")
        await cli(second, "secret", "rotate", "--window", "7d")
        assert "window is open" in await refused(third, "secret", "rotate", "--window", "7d")

        after_a_leak = await cli(second, "secret", "rotate", "--window", "0", "--json")
        assert after_a_leak == {"number": 2, "changed": False, "window_ends_ms": None}
        assert "not yet in force" in await refused(third, "secret", "retire")
        assert (await cli(third, "secret", "rotate", "--window", "0", "--json"))["number"] == 3
        assert "rotated to root secret 3" in await refused(second, "key", "renew", "agent:a:1")
    report = await cli(third, "verify", "--json")
    assert report["sealed"] == report["decisions"]


async def test_an_archiver_that_is_left_on_the_old_secret_says_so(settings):
    await apply(app := bank_app(Bank()), settings)
    new = with_new_secret(settings)
    for given in (settings, new):
        roles = serving(app, changed(given, direct=False), "decider")
        async with roles, remit.connect(changed(given, direct=False)) as client:
            await client.link.ask(await client.governor.issue("human:sam"), "ticket", Describe())
    assert "REMIT_OLD_ROOT_SECRETS" in (await archive(settings))[0]
    assert await archive(new) == []


async def test_the_http_service_does_not_start_with_a_key_that_is_not_its_own(settings):
    await apply(app := bank_app(Bank()), settings)
    async with serving(app, settings, "decider"), remit.connect(settings) as client:
        own, sam = [await client.governor.issue(it) for it in ("system:http", "human:sam")]
        await client.link.ask(sam, "ticket", Describe())
        stranger = with_new_secret(settings).keyring().signing_key.public
        for more, words in (
            ({"http_key": sam.token}, "refuse REMIT_HTTP_KEY"),
            ({"http_key": own.token, "public_key": stranger}, "signed with REMIT_PUBLIC_KEY"),
        ):
            with pytest.raises(remit.RemitError, match=words):
                service = without_root(settings, http_port=free_port(), **more)
                async with serving(app, service, "http"):
                    pass
