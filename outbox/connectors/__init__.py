"""Receivers that Remit knows how to write to. Their public face is `remit.connectors`."""
