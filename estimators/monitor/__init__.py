"""Monitor: densities that know the time, and alerts."""
