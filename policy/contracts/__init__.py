"""What a tool accepts: checking a value against its schema, and showing it to Cedar."""
