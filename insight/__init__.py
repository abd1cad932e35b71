"""What the history can tell: audit, what-if, drift, precedents and evals."""
