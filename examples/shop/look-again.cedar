// shop.cedar with one more rule, at the end. It is a candidate to try on history first.
// Whatever no rule permits is denied, and a forbid beats every permit and every approval.

@id("reads")
permit (principal, action in Action::"reads", resource);

@id("small-change")
@unattended
permit (principal, action in Action::"writes", resource)
when { context.facts.refund_cents <= 50000 };

@id("large-refund")
@reason("A refund above $500 needs a supervisor.")
permit (principal, action in Action::"writes", resource)
when { context.approvals.contains("supervisor") };

@id("identify-first")
@reason("Identify the customer first, by email or by name and zip.")
forbid (principal, action in Action::"customer_records", resource)
unless { context.session has customer };

@id("own-records-only")
@reason("That record belongs to another customer.")
forbid (principal, action in Action::"customer_records", resource)
when {
  context.session has customer &&
  context.facts has owner &&
  context.facts.owner != context.session.customer
};

@id("look-first")
@reason("Look at the order before changing it.")
forbid (principal, action in Action::"order_writes", resource)
unless { context.session.orders_seen.contains(context.args.order_id) };

@id("look-again")
@reason("The order has changed since it was looked at. Look at it again.")
forbid (principal, action in Action::"order_writes", resource)
unless { context.session.orders_fresh.contains(context.args.order_id) };
