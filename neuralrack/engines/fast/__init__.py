"""The engine that computes the effect of a batch of presentations directly."""
