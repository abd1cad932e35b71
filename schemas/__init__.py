"""The wire format: every record that Remit stores, and how it is encoded, hashed and signed."""
