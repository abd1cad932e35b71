"""Everything here is about one namespace, after `story.py`. Each test has tasks of its own."""

import json
import re

import pytest

from remit.policy.contracts.hints import without_hints
from tests.cli.terminal import until
from tests.upgrade.releases import APP, PREVIOUS, DeskError
from tests.upgrade.sites import founded, succeeded
from tests.upgrade.story import HALTED_BY, STEPS, Story

pytestmark = pytest.mark.timeout(600)

ONCE = ("invoice", "voucher", "statement")  # the steps whose tools have `once_per`


@pytest.fixture(scope="module")
def story(kafka, redis_url, tmp_path_factory):
    with founded(kafka, redis_url, tmp_path_factory.mktemp("upgrade")) as site:
        story = Story(site)
        story.use_the_old_release()
        story.try_the_new_release_and_go_back()
        story.upgrade()
        yield story


@pytest.fixture
def site(story):
    return story.site


@pytest.fixture(params=["old_client", "new_client"])
def client(request, site):
    return getattr(site, request.param)


@pytest.fixture
def task(request):
    """A name that no other test uses."""
    return "".join(filter(str.isalnum, request.node.name))[-90:]


def test_the_old_release_is_the_installed_one(site):
    assert f"release-{PREVIOUS}" in site.old_client.source()
    assert f"release-{PREVIOUS}" not in site.new_client.source()


def test_before_the_switch_either_client_works_with_either_release(story, site):
    for task in ("mixed-new", "mixed-old", "back-new", "back-old"):
        assert story.outcomes[task]["is"] == "Done"
        assert len(site.effects(task=task)) == 1


def test_going_back_keeps_what_the_new_release_did(story, site):
    assert story.outcomes["back-rerun"]["skipped"]
    assert story.outcomes["back-invoice"]["is"] == "Denied"
    assert len(site.effects(invoice="INV-2")) == 1


def test_the_doctor_asks_for_the_switch_and_names_each_corrected_rule(story):
    printed = story.printed["doctor"].stdout
    for words in ("remit upgrade", "no-prod", "odd-amount"):
        assert words in printed
    assert "large-wire" not in printed


def test_the_switch_waits_for_the_last_old_decider(story):
    assert story.printed["early upgrade"].returncode == 1
    assert "older decider" in story.printed["early upgrade"].stderr
    assert "has switched" in succeeded(story.printed["upgrade"])


@pytest.mark.parametrize("old_task", STEPS)
def test_a_rerun_of_an_old_step_repeats_nothing(story, site, client, old_task):
    first = story.outcomes[old_task]
    assert first["is"] == "Done"
    assert story.rerun(client, old_task) == first | {"skipped": True}
    assert len(site.effects(task=old_task)) == 1


def test_an_old_step_with_other_arguments_is_still_a_conflict(story, client):
    tool, args = STEPS["by-alias"]
    with pytest.raises(DeskError, match="key_conflict"):
        story.run(client, "by-alias", tool, args | {"amount": "12.51"})


@pytest.mark.parametrize("old_task", ONCE)
def test_what_was_done_once_is_not_done_again(story, site, client, task, old_task):
    outcome = story.run(client, task, *STEPS[old_task])
    assert site.effects(task=task) == []
    assert outcome["rule"].startswith("limit:")


def test_a_limit_keeps_its_usage(story, site):
    client = site.new_client
    assert story.run(client, "gift-over", "gift", {"cents": 301})["rule"] == "limit:gifts"
    assert story.run(client, "gift-rest", "gift", {"cents": 300, "team": "sales"})["is"] == "Done"
    assert [effect["cents"] for effect in site.effects(tool="gift")] == [700, 300]


@pytest.mark.parametrize(("wire", "human"), [("pending", "sam"), ("half-approved", "fay")])
def test_a_pending_approval_is_answered_as_it_was_shown_and_pays_once(story, site, wire, human):
    key = story.outcomes[wire]["key"]
    assert key in site.new_client.inbox()
    assert story.rerun(site.new_client, wire)["is"] == "Pending"
    assert site.effects(task=wire) == []
    story.approve(site.new_client, human, wire)
    until(lambda: site.new_client.view(key)["status"] == "executed", 30)
    assert story.rerun(site.old_client, wire)["is"] == "Done"
    assert len(site.effects(task=wire)) == 1
    assert key not in site.new_client.inbox()


@pytest.mark.parametrize("tool", HALTED_BY)
def test_a_halt_holds_until_it_is_lifted_and_a_waiting_old_client_hears(story, site, tool):
    new, keys = site.new_client, site.keys
    later = new.begin(keys["clerk"], f"{tool}-later", tool, {"account": "DE07"})
    until(lambda: new.view(later))
    story.run(new, f"beside-{tool}", *STEPS["by-alias"])  # so the worker has had its chance
    assert site.effects(tool=tool) == []
    new.human(keys["admin"], "resume", tool=tool)
    assert site.old_client.result(tool) == new.result(f"{tool}-later") == f"{tool} done"
    assert len(site.effects(tool=tool)) == 2


def test_a_corrected_rule_now_forbids_what_it_says(story, site, client, task):
    assert len(site.effects(task="prod")) == 1  # the old release let it through
    odd = {"payee": {"bankAccount": "DE08"}, "amount": "999.50"}
    assert story.run(client, f"{task}-1", "deploy", {"env": "prod"})["is"] == "Denied"
    assert story.run(client, f"{task}-2", "transfer", odd)["is"] == "Denied"
    assert site.effects(task=f"{task}-1") == site.effects(to="DE08") == []
    assert story.run(client, f"{task}-3", "deploy", {"env": "test"})["is"] == "Done"


def test_an_erased_subject_stays_erased_and_their_invoice_paid(story, site):
    client, args = site.new_client, {"invoice_id": "INV-PAT", "cents": 1}
    with pytest.raises(DeskError, match="erased"):
        story.run(client, "erased", "pay", args)
    assert story.run(client, "after-erasure", "pay", args)["is"] == "Denied"
    assert len(site.effects(invoice="INV-PAT")) == 1
    shown = client.view(story.outcomes["erased"]["key"])
    assert shown["status"] == "executed"
    assert "INV-PAT" not in json.dumps(shown)


def test_the_views_show_the_old_work(story, site):
    for task, (tool, _) in STEPS.items():
        shown = site.new_client.view(story.outcomes[task]["key"])
        assert (shown["tool"], shown["status"]) == (tool, "executed")
        assert shown["result"] == f"{tool} done"


def test_an_unchanged_app_applies_with_no_loss_and_no_new_version(story, site):
    plan = json.loads(succeeded(site.verb(site.new, "plan", APP, "--json")))
    assert (plan["losses"], plan["fields"], plan["policy_diff"]) == ([], {}, [])
    for tool in plan["tools"]:  # its schemas gain hints, and it keeps its version
        assert tool["change"] == "changed"
        for before, after in tool["fields"].values():
            assert without_hints(json.loads(after)) == json.loads(before)
    assert "Same version, with new hints" in succeeded(site.verb(site.new, "apply", APP))
    for task in STEPS:
        assert story.rerun(site.new_client, task)["skipped"]
        assert len(site.effects(task=task)) == 1
    for task in ONCE:
        assert story.run(site.new_client, f"applied-{task}", *STEPS[task])["is"] == "Denied"


def test_the_whole_log_verifies(site):
    succeeded(site.verb(site.new, "verify"))


def test_an_old_decider_stops_at_the_switch_on_its_own_disk_and_on_an_empty_one(story, site):
    switches = site.switch_offsets()
    site.stop_serving()
    try:
        for disk in ("old-disk", "empty-disk"):
            decider = site.start(site.old, "decider", REMIT_HOME=str(site.settings.home / disk))
            until(lambda decider=decider: not decider.running, 60)
            stops = re.findall(r"Partition (\d+) stops at events offset (\d+)", decider.output())
            assert stops, decider.output()
            assert all(switches[int(number)] == int(offset) for number, offset in stops)
    finally:
        site.serve(site.new)
    assert story.run(site.new_client, "after-old-deciders", *STEPS["invoice"])["is"] == "Denied"
    assert len(site.effects(invoice="INV-1")) == 1
