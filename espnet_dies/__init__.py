"""Evolve small, accurate ESPnet speech recognisers."""
