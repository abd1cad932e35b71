"""The API for writing an app: tools, domains, views and verifiers, declared as Python functions."""
