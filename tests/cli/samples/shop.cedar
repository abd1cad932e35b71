@unattended
permit (principal, action, resource);
