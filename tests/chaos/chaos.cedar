@id("all-writes")
@unattended
permit (principal, action, resource);

@id("not-before-it-is-due")
@wait
forbid (principal, action, resource)
when { context.args has due && context.now < context.args.due };
