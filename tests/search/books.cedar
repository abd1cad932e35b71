@id("small") @unattended
permit(principal, action == Action::"pay", resource)
when { context.args.amount.lessThan(decimal("1000.0")) };

@id("large")
permit(principal, action == Action::"pay", resource)
when { context.approvals.contains("supervisor") };

@id("embargo")
forbid(principal, action == Action::"pay", resource) when { context.args.iban like "KP*" };

@id("rest") @unattended
permit(principal, action in [Action::"note", Action::"greet"], resource);
