from tests.api.support import begin, refusal, served

PAY = {"tool": "pay", "args": {"invoice": "A1", "cents": 500}}


async def test_an_older_http_client_waits_for_an_accepted_write_and_gives_up_a_bounced_one(page):
    async with served(page["app"]) as api:
        step = f"{await begin(agent := await api.as_('agent:ap'))}/steps/pay"
        for _ in range(4):
            said = (await agent.put(step, json=PAY)).json()
        assert (said["outcome"], said["status"]) == ("pending", "accepted")
        polls = len(api.runtime.events("ticket", "PollOrdered"))
        assert len(api.runtime.events("ticket", "Skipped")) <= 1 + polls

        path, body = f"/v1/operations/{said['key']}", {"session": "ticket"}
        assert refusal(await agent.post(f"{path}/confirm", json=body))[0] == 403
        operator = await api.as_("human:ops", roles=["operator"])
        assert (await operator.post(f"{path}/bounce", json=body | {"reason": "No."})).is_success
        said = (await agent.put(step, json=PAY)).json()
        assert (said["outcome"], said["status"], said["reason"]) == ("failed", "bounced", "No.")
        assert refusal(await operator.post(f"{path}/confirm", json=body)) == (409, "not_accepted")
