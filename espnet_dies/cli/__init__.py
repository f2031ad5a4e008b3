"""Parses arguments and prints."""
