"""The client that agents and humans use: runs, steps, approvals and changes to the rules."""
