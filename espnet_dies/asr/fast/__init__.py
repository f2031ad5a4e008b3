"""CPU replacements for stock modules, with the same parameters and results."""
