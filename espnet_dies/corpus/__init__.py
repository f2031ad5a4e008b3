"""Data directories, audio, the feature cache and error counts."""
