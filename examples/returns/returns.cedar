@id("reads")
permit (principal, action in Action::"reads", resource);

@id("reserve")
@unattended
permit (principal, action == Action::"reserve_stock", resource)
when { context.facts.is_the_tickets && !context.facts.is_reserved && !context.facts.is_made_good };

@id("release")
@unattended
permit (principal, action == Action::"reserve_stock.undo", resource);

@id("ship-what-is-reserved")
@unattended
permit (principal, action == Action::"ship", resource)
when { context.facts.is_the_tickets && context.facts.is_reserved && !context.facts.is_made_good };

@id("refund")
@unattended
permit (principal, action == Action::"refund", resource)
when {
  context.facts.is_the_tickets && !context.facts.is_made_good &&
  context.args.cents <= context.facts.cents
};

@id("on-a-strangers-word")
@reason("After a customer's words, a refund above 5,000 cents needs a supervisor.")
forbid (principal, action == Action::"refund", resource)
when { context.untrusted && context.args.cents > 5000 }
unless { context.approvals.contains("supervisor") };
