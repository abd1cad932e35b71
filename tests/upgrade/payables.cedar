@id("routine")
@unattended
permit (principal, action, resource)
unless { action == Action::"wire" };

@id("small-wire")
permit (principal, action == Action::"wire", resource)
when { context.args.cents <= 1000 && context.approvals.contains("supervisor") };

@id("large-wire")
permit (principal, action == Action::"wire", resource)
when { context.approvals.containsAll(["supervisor", "finance"]) };

// The previous release accepts these two rules, and never matches them.
@id("no-prod")
forbid (principal, action == Action::"deploy", resource)
when { context.args.env == "prod" };

@id("odd-amount")
forbid (principal, action == Action::"transfer", resource)
when { context.args.amount == "999.50" };
