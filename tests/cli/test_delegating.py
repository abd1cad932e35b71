from tests.cli.terminal import DESK, REMIT, Terminal
from tests.cluster import environment, fresh_settings


def test_the_card_and_why_say_whether_a_name_is_verified(desk, session):
    def pay(step):
        with desk.client.task(session, agent="clerk", on_behalf_of="mia") as run:
            return run.step(step).submit("pay", cents=500).key

    said = pay("said")
    assert "user UNVERIFIED" in desk.remit.text("show", said)
    desk.remit("delegate", session, "--agent", "clerk", "--as", "mia")
    vouched = pay("vouched")
    assert "user verified by the key human:mia:1" in desk.remit.text("show", vouched)
    assert "user_verified: true" in desk.remit.text("why", vouched)
    desk.remit("undelegate", session, "--agent", "clerk", "--as", "mia")
    assert "user_verified: false" in desk.remit.text("why", pay("after"))


def test_a_key_is_made_for_some_humans(desk):
    made = desk.remit.json("key", "agent:aide", "--acts-for", "human:mia, *@example.com")
    assert made["acts_for"] == ["mia", "*@example.com"]


def test_plan_and_doctor_warn_of_a_rule_that_trusts_an_unverified_name(kafka, redis_url, tmp_path):
    rule = '@id("boss") permit (principal, action, resource) when { context.user == "ceo" };'
    (policy := tmp_path / "desk.cedar").write_text(rule)
    settings = fresh_settings(kafka, redis_url, tmp_path / "home")
    remit = Terminal(environment(settings, DESK_POLICY=str(policy)))
    warning = "Rule boss trusts context.user"
    assert warning in remit.text("apply", DESK)
    assert warning in remit.text("plan", DESK)  # though nothing would change
    assert warning in remit.run(*REMIT, "doctor", "--json").stdout
