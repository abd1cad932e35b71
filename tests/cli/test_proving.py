from tests.cli.terminal import REMIT, Terminal
from tests.cluster import environment

APP = """
import remit

app = remit.App("desk", policy="desk.cedar")
app.promise("Nothing above 10", of="pay", never="context.args.cents > 10")

@app.external
async def pay(cents: int) -> None: ...
"""
POLICY = "@unattended permit (principal, action, resource) when { context.args.cents < %d };"


def test_plan_shows_the_call_that_breaks_a_promise_and_apply_and_rollout_refuse(settings, tmp_path):
    (tmp_path / "desk.py").write_text(APP)
    (policy := tmp_path / "desk.cedar").write_text(POLICY % 11)
    remit = Terminal(environment(settings), tmp_path)
    remit("apply", "desk")

    policy.write_text(POLICY % 12)
    planned = remit.text("plan", "desk", "--no-whatif")
    assert "would let this go, which is denied by default-deny today: pay(cents=11)" in planned
    assert "broken Nothing above 10" in planned and "remit apply refuses it" in planned
    assert remit.run(*REMIT, "prove", "desk").returncode == 3
    for verb in (("apply", "desk"), ("rollout", "stage", "desk.cedar")):
        assert "pay(cents=11)" in remit.error(*verb)
    assert remit.json("plan", "desk", "--no-whatif")["loosenings"][0]["example"]["args"] == {
        "cents": 11
    }
