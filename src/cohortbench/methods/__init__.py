"""The prediction methods."""
