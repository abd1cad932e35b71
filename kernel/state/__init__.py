"""A session's state: the rows that folds write and rules read."""
