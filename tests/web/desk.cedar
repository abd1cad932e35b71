@id("reviewed")
permit (principal, action in [Action::"mail", Action::"credit", Action::"gift"], resource)
when { context.approvals.contains("supervisor") };

@id("no-windfalls")
@reason("No credit is above 1,000.00.")
forbid (principal, action == Action::"credit", resource)
when { context.args.cents > 100000 };

@id("payouts")
@unattended
permit (principal, action == Action::"payout", resource);

@id("two-supervisors")
permit (principal, action == Action::"transfer", resource)
when { context.approvals.contains("2 of supervisor") };

@id("four-eyes")
permit (principal, action == Action::"wire", resource)
when { context.approvals.containsAll(["supervisor", "finance"]) };
