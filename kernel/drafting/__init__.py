"""What a rule works with: the decision in the making, opened payloads, and its bounds."""
