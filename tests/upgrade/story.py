"""What a team did on the previous release, and the upgrade that it then went through.

To cover something more, leave its work in `use_the_old_release` and test what became of it.
"""

import shutil
from dataclasses import dataclass, field

from tests.cli.terminal import until
from tests.upgrade.releases import APP
from tests.upgrade.sites import Site, succeeded

PAT = "pat@example.com"

# By task: a tool, and its arguments. They omit defaults, use both names of a field, hold decimals
# with trailing zeros, and hold a code that the tool's own type rewrites.
STEPS = {
    "by-alias": ("transfer", {"payee": {"bankAccount": "DE01"}, "amount": "12.50"}),
    "by-name": ("transfer", {"payee": {"bankAccount": "DE02", "extra_cents": 5}, "amount": 7.5}),
    "typed": ("transfer", {"payee": {"bank_account": "DE03"}, "amount": "30.00"}),
    "invoice": ("pay", {"invoice_id": "INV-1", "cents": 100}),
    "voucher": ("redeem", {"code": "spring-7"}),
    "statement": ("settle", {"number": "2026.10"}),
    "gift": ("gift", {"cents": 700}),
}
WIRES = {
    "pending": ("wire", {"payee": {"bankAccount": "DE04"}, "cents": 500}),
    "half-approved": ("wire", {"payee": {"bankAccount": "DE05"}, "cents": 5_000, "fee": "1.50"}),
}
HALTED_BY = {"close": "admin", "freeze": "desk"}


@dataclass
class Story:
    site: Site
    outcomes: dict = field(default_factory=dict)  # by task, as the old release gave them
    printed: dict = field(default_factory=dict)  # how verbs ended, on the way

    def run(self, client, task, tool, args, **terms):
        return client.submit(self.site.keys["clerk"], task, tool, args, **terms)

    def rerun(self, client, task):
        return self.run(client, task, *(STEPS | WIRES)[task], typed=task == "typed")

    def approve(self, client, human, task):
        """With the binding that the old release showed."""
        shown = self.outcomes[task]
        client.human(self.site.keys[human], "approve", task, shown["key"], shown["binding"])

    def use_the_old_release(self):
        site, old, keys = self.site, self.site.old_client, self.site.keys
        succeeded(site.verb(site.old, "apply", APP))
        site.serve(site.old)
        for task in STEPS | WIRES:
            self.outcomes[task] = self.rerun(old, task)
        self.approve(old, "sam", "half-approved")
        until(lambda: self.rerun(old, "half-approved")["roles"] == ["finance"])
        for tool, human in HALTED_BY.items():
            old.human(keys[human], "halt", tool=tool)
            key = old.begin(keys["clerk"], tool, tool, {"account": "DE06"})
            self.outcomes[tool] = until(lambda key=key: old.view(key))
        self.outcomes["prod"] = self.run(old, "prod", "deploy", {"env": "prod"})
        private = {"invoice_id": "INV-PAT", "cents": 1}
        self.outcomes["erased"] = self.run(old, "erased", "pay", private, subject=PAT)
        succeeded(site.verb(site.old, "erase", PAT))

    def try_the_new_release_and_go_back(self):
        site = self.site
        site.serve(site.new)
        site.new_client.apply(site.keys["admin"])
        for client, task in ((site.new_client, "mixed-new"), (site.old_client, "mixed-old")):
            self.outcomes[task] = self.run(client, task, *STEPS["by-name"])
        self.run(site.new_client, "mixed-invoice", "pay", {"invoice_id": "INV-2", "cents": 1})
        self.printed["doctor"] = site.verb(site.new, "doctor")
        site.serve(site.old)
        self.printed["early upgrade"] = site.verb(site.new, "upgrade")
        for client, task in ((site.new_client, "back-new"), (site.old_client, "back-old")):
            self.outcomes[task] = self.run(client, task, *STEPS["by-name"])
        self.outcomes["back-rerun"] = self.run(site.old_client, "mixed-old", *STEPS["by-name"])
        again = {"invoice_id": "INV-2", "cents": 2}
        self.outcomes["back-invoice"] = self.run(site.old_client, "back-invoice", "pay", again)
        site.old_client.apply(site.keys["admin"])  # so the switch finds the old release's manifest

    def upgrade(self):
        site, home = self.site, self.site.settings.home
        site.stop_serving()
        others = shutil.ignore_patterns("blobs", "processes", "old-disk")
        shutil.copytree(home, home / "old-disk", ignore=others)
        site.serve(site.new)
        self.printed["upgrade"] = site.verb(site.new, "upgrade")
