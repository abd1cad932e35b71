@id("reads")
permit (principal, action in Action::"reads", resource);

@id("deposits")
permit (principal, action == Action::"deposit", resource)
when { context.surface == "kernel" && context.args.cents > 0 };

@id("spending")
permit (principal, action == Action::"spend", resource)
when { context.args.cents <= 500 || context.approvals.contains("supervisor") };
