"""The pages that tell what happened, on a Remit whose parts may be stopped."""
