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
