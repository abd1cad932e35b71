"""One namespace, with real keys, on which the previous release and this one take turns."""

import json
from contextlib import ExitStack, closing, contextmanager

from remit.infra.process import stop_all
from remit.schemas.codec import decode, events_of
from remit.schemas.envelopes import Decision
from remit.schemas.formats import PartitionSwitched
from remit.streams import log
from tests.cluster import environment, fresh_settings
from tests.upgrade.releases import PREVIOUS, Release, installed

GRANTS = {
    "human:admin": {"roles": ["admin", "operator"]},
    "human:sam": {"roles": ["supervisor"]},
    "human:fay": {"roles": ["finance"]},
    "human:desk": {"roles": ["operator"], "sessions": ["ticket-*"]},
    "agent:clerk": {},
    "system:worker": {},
}


class Site:
    """`old` and `new` are the releases, and `old_client` and `new_client` programs on each."""

    def __init__(self, settings, stack):
        self.settings, self._stack = settings, stack
        self._receiver, logs = settings.home / "receiver.jsonl", settings.home / "processes"
        self._receiver.touch()
        env = environment(settings, PAYABLES_RECEIVER=str(self._receiver), COLUMNS="200")
        self.old = Release("old", env | {"PYTHONPATH": str(installed(PREVIOUS))}, logs)
        self.new = Release("new", env, logs)
        self.keys, self._serving = {}, []

    def found(self):
        """As the previous release's manual says: the first key creates the topics."""
        succeeded(self.old.verb("key", "human:founder"))
        self.old_client = self._stack.enter_context(closing(self.old.client()))
        self.new_client = self._stack.enter_context(closing(self.new.client()))
        for actor, terms in GRANTS.items():
            self.keys[actor.partition(":")[2]] = self.old_client.issue(actor, **terms)

    def verb(self, release, *words):
        return release.verb(*words, REMIT_KEY=self.keys["admin"])

    def start(self, release, *roles, **env):
        server = release.server(*roles, REMIT_KEY=self.keys["worker"], **env)
        self._stack.callback(server.kill)
        server.start()
        return server

    def serve(self, release):
        """Stop the roles that run, and run this release's on the same disk."""
        self.stop_serving()
        server = self.start(release, "decider", "outbox", "projector")
        self._serving.append(server)
        server.wait_until(lambda: "ready" in server.output())

    def stop_serving(self):
        stop_all(self._serving)
        self._serving.clear()

    def switch_offsets(self):
        """Where each partition recorded the switch."""
        return {
            record.partition: record.offset
            for record in log.everything(self.settings, "events")
            if any(isinstance(it, PartitionSwitched) for it in events_of(_decision(record)))
        }

    def effects(self, **fields):
        """What the receiver got that has these fields."""
        received = map(json.loads, self._receiver.read_text().splitlines())
        return [effect for effect in received if fields.items() <= effect.items()]


@contextmanager
def founded(kafka, redis_url, folder):
    terms = {"dev": False, "unsafe_no_fsync": True, "blobs": str(folder / "blobs")}
    # So that there are snapshots from before the switch, for an old decider to start from.
    settings = fresh_settings(kafka, redis_url, folder, **terms, snapshot_every_s=1)
    with ExitStack() as stack:
        site = Site(settings, stack)
        site.found()
        yield site


def _decision(record):
    return decode(record.value, Decision)


def succeeded(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
