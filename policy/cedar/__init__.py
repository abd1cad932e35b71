"""Putting a call to a Cedar policy, and reading what its rules mean."""
