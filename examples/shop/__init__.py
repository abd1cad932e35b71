"""Retail support: a shop that runs as its own process, and the Remit app in front of it."""
