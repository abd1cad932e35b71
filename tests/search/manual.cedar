@id("all") @unattended
permit(principal, action, resource);
