"""An operation's life, from its proposal to its receipt. Begin with `pipeline.py`."""
