"""Checks of a cluster and its settings, for `remit doctor` and for each role's start."""
