"""Finding operations across sessions, in an index on the disk of whichever machine asks."""
