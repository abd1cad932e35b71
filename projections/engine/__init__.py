"""Running folds: on live traffic with Faust, and in bulk for a rebuild, into Redis."""
