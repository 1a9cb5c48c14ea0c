"""Feed-forward neural networks."""
