"""A phoneme classifier whose weights are trained by evolution or by back-propagation."""
