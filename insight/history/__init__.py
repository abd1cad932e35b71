"""The log as runs and rulings, in a local index that follows it."""
