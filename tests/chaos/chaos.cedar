@id("all-writes")
@unattended
permit (principal, action, resource);
