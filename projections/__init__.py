"""Views: pure folds over the log, kept in Redis."""
