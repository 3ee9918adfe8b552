"""Runs a diagram over many batches. The engine changes speed, never meaning."""
