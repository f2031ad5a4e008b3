"""All that touches ESPnet and torch. Only workers and decoding commands import it."""
