@id("everything")
@unattended
permit (principal, action, resource);

@id("large-refund")
forbid (principal, action == Action::"refund", resource)
when { context.args.cents > 5000 && !context.approvals.contains("supervisor") };

@id("never-thirteen")
forbid (principal, action == Action::"refund", resource)
when { context.args.cents == 13 };

@id("large-payment")
forbid (principal, action == Action::"pay", resource)
when { context.args.cents > 5000 && !context.approvals.contains("supervisor") };

@id("new-bank-details")
@wait
forbid (principal, action == Action::"pay", resource)
when { context.past.bank_change.count > 0 };
