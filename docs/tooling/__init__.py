"""Builds the parts of the manual that follow the code. It is not shipped."""
