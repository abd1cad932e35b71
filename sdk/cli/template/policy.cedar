// Whatever no rule permits is denied.

@id("reads")
permit (principal, action in Action::"reads", resource);

@id("small-refund")
@unattended
permit (principal, action == Action::"refund", resource)
when { context.args.cents <= 5000 };

@id("large-refund")
@reason("A refund above 5,000 cents needs a supervisor.")
permit (principal, action == Action::"refund", resource)
when { context.approvals.contains("supervisor") };

@id("no-more-than-was-paid")
@reason("The refund is larger than the order.")
forbid (principal, action == Action::"refund", resource)
when { context.args.cents > context.facts.cents };

@id("on-a-strangers-word")
@reason("The agent has read a stranger's text, so a refund above 2,000 cents needs a supervisor.")
forbid (principal, action == Action::"refund", resource)
when { context.untrusted && context.args.cents > 2000 }
unless { context.approvals.contains("supervisor") };
