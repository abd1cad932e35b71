"""How a process reports on itself and tunes itself: timings, traces and the cycle collector."""
