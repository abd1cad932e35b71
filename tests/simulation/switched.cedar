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

@id("vendors")
@unattended
permit (principal, action in Action::"vendors", resource);

// A run starts at 08:00 UTC.
@id("payroll-hours")
@wait
forbid (principal, action == Action::"payroll", resource)
when {
  context.local.minute == 1 ||
  (context.now >= datetime("2027-01-15T08:00:20Z") && context.now < datetime("2027-01-15T08:00:40Z"))
};

@id("new-bank-details")
@wait
forbid (principal, action == Action::"pay_vendor", resource)
when {
  context.past.bank_change has last &&
  context.now < context.past.bank_change.last.offset(duration("15s"))
};
