"""From a user's files to arrays, and from a model's outputs back to their labels. No JAX here."""
