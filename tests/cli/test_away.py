from datetime import UTC, datetime, timedelta


def test_an_absence_is_listed_until_its_human_is_back(desk):
    until = (datetime.now(UTC) + timedelta(days=3)).date().isoformat()
    assert "human:sam stands in" in desk.remit.text("away", "--stand-in", "sam", "--until", until)
    assert [it["stand_in"] for it in desk.remit.json("away")] == ["human:sam"]
    assert "Nobody is away." in desk.remit.text("away", "--back")
