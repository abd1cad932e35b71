"""`make local-model`: a real small model drives the loop."""
