// Who must agree.

@id("small") @unattended
permit (principal, action == Action::"pay", resource)
when { context.args.amount.lessThan(decimal("1000.00")) };

@id("one-manager") @reason("A payment of 1,000 or more needs a manager.")
permit (principal, action == Action::"pay", resource)
when {
  context.args.amount.lessThanOrEqual(decimal("10000.00")) &&
  context.approvals.contains("manager")
};

@id("two-managers") @reason("A payment above 10,000 needs two managers.")
permit (principal, action == Action::"pay", resource)
when { context.approvals.contains("2 of manager") };

@id("bank-details") @reason("New bank details need a manager.")
permit (principal, action == Action::"change_bank", resource)
when { context.approvals.contains("manager") };

// What nobody can approve.

@id("as-billed") @reason("That is not the amount on the bill.")
forbid (principal, action == Action::"pay", resource)
when { context.args.amount != context.facts.owed };

// When money may move.

@id("business-hours") @wait @reason("Payments go out only in business hours.")
forbid (principal, action == Action::"pay", resource)
when {
  ["sat", "sun"].contains(context.local.weekday) ||
  context.local.hour < 9 || context.local.hour >= 17
};

@id("new-bank-details") @wait @reason("The vendor's bank details changed in the last 48 hours.")
forbid (principal, action == Action::"pay", resource)
when {
  context.past.bank_change has last &&
  context.now < context.past.bank_change.last.offset(duration("48h"))
};

// A payment is in flight until the provider confirms it, and leaves the past if it bounces.

@id("remittance") @unattended
permit (principal, action == Action::"mail_remittance", resource);

@id("confirmed-first") @wait
@reason("The provider has not confirmed a payment of this invoice.")
forbid (principal, action == Action::"mail_remittance", resource)
unless { context.past.payments.count > context.past.payments.in_flight };
