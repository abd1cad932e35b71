"""Applications built on Remit."""
