from tests.api.support import begin, refund, refusal


async def test_a_failed_saga_leaves_standing_a_refund_that_has_no_undo(api, bank):
    agent = await api.as_("agent:support")
    run = await begin(agent)
    assert (await agent.post(f"{run}/undo-on-failure")).status_code == 204
    await refund(agent, run, 40)
    for _ in range(2):
        assert (await agent.post(f"{run}/fail", json={"reason": "wrong order"})).status_code == 204
    assert refusal(await refund(agent, run, 41, step="more")) == (409, "task_stopped")
    await api.runtime.advance(1)
    assert (len(api.runtime.events("ticket", "UndoSkipped")), bank.amounts) == (1, [40])
