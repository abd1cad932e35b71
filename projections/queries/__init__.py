"""Asking the views, and saying how far each has come."""
