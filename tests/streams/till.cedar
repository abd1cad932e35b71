@id("small")
@unattended
permit (principal, action, resource)
when { context has args.number && context.args.number < 1000000 };

@id("large")
permit (principal, action, resource) when { context.approvals.contains("supervisor") };
