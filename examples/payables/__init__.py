"""Accounts payable: an app, its policy, and a payment provider to try them on."""
