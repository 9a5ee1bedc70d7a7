"""The real core under a virtual clock, and statistics of simulated and real history."""
