"""A task's life: its runs, budget, journal and handler, and the verdict on its claim."""
