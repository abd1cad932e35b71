@id("undos")
permit (principal, action in Action::"undos", resource);

@id("mail")
@unattended
permit (principal, action == Action::"mail", resource);

@id("small")
permit (principal, action == Action::"pay", resource)
when { context.args.cents <= 10 };

@id("large")
@reason("Above 10 cents it needs a supervisor.")
permit (principal, action == Action::"pay", resource)
when { context.approvals.contains("supervisor") && context.args.cents <= 1000 };

@id("audited")
forbid (principal, action == Action::"pay", resource)
when { context.args.memo == "audited" && !context.approvals.contains("auditor") };
