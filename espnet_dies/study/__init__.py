"""Many searches that differ in a few settings, run as one and compared."""
