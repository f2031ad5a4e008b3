"""espnet-dies beside stock ESPnet. docs/performance.md gives the method and the figures."""
