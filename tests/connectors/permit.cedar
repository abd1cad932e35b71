@id("anything")
@unattended
permit (principal, action, resource);
