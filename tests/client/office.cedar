@id("inside")
permit (principal, action in Action::"internal_writes", resource);

@id("outside")
permit (principal, action in Action::"external_writes", resource)
when { context.approvals.contains("supervisor") };
