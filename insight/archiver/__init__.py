"""The archiver: it copies sealed history to the blob store, and deletes only when asked to."""
