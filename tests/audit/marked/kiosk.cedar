@id("small")
@unattended
permit (principal, action in [Action::"pay", Action::"settle"], resource)
when { context.args.cents <= 5000 };

@id("large")
permit (principal, action, resource) when { context.approvals.contains("supervisor") };
