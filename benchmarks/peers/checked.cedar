@id("small-credit")
@unattended
permit (principal, action == Action::"credit", resource)
when { context.args.cents > 0 && context.args.cents <= 5000 };

@id("small-credit-to-an-open-account")
@unattended
permit (principal, action == Action::"checked_credit", resource)
when { context.args.cents > 0 && context.args.cents <= 5000 && context.facts.is_open };
