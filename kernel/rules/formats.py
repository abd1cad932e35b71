"""Each partition records the switch, so that no older decider takes it over afterwards."""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.access import require_decider
from remit.schemas.formats import FollowSwitch, PartitionSwitched


@answers(FollowSwitch)
def follow_switch(draft: Draft, _: FollowSwitch) -> None:
    require_decider(draft)
    draft.emit(PartitionSwitched(draft.control.format))
