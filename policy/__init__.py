"""Who may do what: Cedar evaluation, grants and budgets."""
