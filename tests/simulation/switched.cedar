// Added at the switch, since the older format has neither verified names nor decimals.
@id("for-the-chief")
@unattended
permit (principal, action in Action::"payments", resource)
when { context.user == "chief" && context.user_verified };

@id("large-tip")
forbid (principal, action in Action::"payments", resource)
when { context.args.extras.tipAmount.greaterThan(decimal("2.0")) }
unless { context.approvals.contains("supervisor") }
unless { context.user == "chief" && context.user_verified };

@id("huge-tip")
forbid (principal, action in Action::"payments", resource)
when { context.args.extras.tipAmount.greaterThan(decimal("5.0")) };

@id("wires")
@unattended
permit (principal, action == Action::"wire", resource);
