@id("small-credit")
@unattended
permit (principal, action == Action::"credit", resource)
when { context.args.cents > 0 && context.args.cents <= 5000 };

@id("large-credit")
@reason("A credit above 5,000 cents needs a supervisor.")
permit (principal, action == Action::"credit", resource)
when { context.approvals.contains("supervisor") };

@id("frozen-books")
@reason("That book is closed.")
forbid (principal, action == Action::"credit", resource)
when { context.args.book like "closed-*" };
