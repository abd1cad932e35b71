"""A new key never takes over an id whose token someone else already has."""

from remit.console.api.briefed import ask
from remit.policy.control.http_key import HTTP
from tests.keys.support import InMemory
from tests.keys.test_http_key import visit


async def test_a_sign_in_that_comes_first_does_not_become_the_new_admin(monkeypatch):
    it, stolen = InMemory(), []
    service, publish = (
        await it.governor.issue(HTTP, signs_in=["supervisor"]),
        it.log.publish_control,
    )

    async def overtaken(record):
        if not stolen:
            assert it.void(visit(it, key_id="human:ada:1"), service) is None
            stolen.append((await ask(it.client.link, service, 0, -1, "human:ada:1")).token)
        return await publish(record)

    monkeypatch.setattr(it.log, "publish_control", overtaken)
    admin = await it.governor.issue("human:ada", roles=["admin"])
    assert admin.token != stolen[0]
    grants = it.log.control.grants
    assert [grants[id].terms.roles for id in ("human:ada:1", admin.id)] == [
        ("supervisor",),
        ("admin",),
    ]


async def test_the_service_cannot_use_up_a_humans_key_ids():
    it = InMemory()
    service = await it.governor.issue(HTTP, signs_in=["supervisor"])
    assert it.void(visit(it, key_id="human:ada:999999999"), service) == "role_not_granted"
    assert (await it.governor.issue("human:ada")).id == "human:ada:1"
