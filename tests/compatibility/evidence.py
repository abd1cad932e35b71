"""A release's evidence, as an auditor keeps it: an export, and a session's bundle."""

from remit.insight.audit.bundle import make_bundle, read_bundle, verify_bundle
from remit.insight.audit.export_folder import Export, write_export
from remit.insight.audit.verifying import Trust, verify
from remit.schemas.partitions import partition_of
from remit.streams.settings import Settings
from tests.audit.logs import KEY, Log

_SESSION = "held"


class _Exported(Log):
    def records(self, topic, partition):
        return (
            iter(self.commands[partition])
            if topic == "commands"
            else super().records(topic, partition)
        )


def keep(runtime, folder):
    log = _Exported(**vars(Log.of(runtime)) | {"commands": runtime._log.commands}).sealed()
    write_export(log, folder / "export", 0, with_keys=False)
    home = partition_of(_SESSION, log.partitions)
    bundle = make_bundle(_SESSION, log.events[home], log.seals[home], runtime.client.vault)
    (folder / "bundle.json").write_bytes(bundle)


def reports(folder, root_secret):
    keyring = Settings(namespace="remit", root_secret=root_secret).keyring()
    yield verify(Export(folder / "export"), Trust(keyring, (KEY.public,), ()))
    yield verify_bundle(read_bundle((folder / "bundle.json").read_bytes()), [KEY.public])
