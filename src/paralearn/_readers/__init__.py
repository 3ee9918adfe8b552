"""From a user's files, and cells as people write them, to typed columns and arrays. No JAX here."""
