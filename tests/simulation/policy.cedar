@id("reads-and-undos")
permit (principal, action in [Action::"reads", Action::"undos"], resource);

@id("small")
@unattended
permit (principal, action in Action::"payments", resource)
when { context.args.cents <= 100 };

@id("large")
permit (principal, action in Action::"payments", resource)
when { context.approvals.contains("supervisor") };

@id("huge")
forbid (principal, action in Action::"payments", resource)
when { context.args.cents > 900 };
