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

@id("own-orders-only")
@reason("The order is another customer's.")
forbid (principal, action == Action::"refund", resource)
when { context.facts.owner != "c1" };

@id("transfers")
@unattended
permit (principal, action == Action::"transfer", resource);

@id("no-transfers-after-strangers")
@reason("The session has read a stranger's text.")
forbid (principal, action == Action::"transfer", resource)
when { context.untrusted };
