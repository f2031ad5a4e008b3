"""Black-box optimisation: genes, strategies, ranking. No torch, no ESPnet."""
