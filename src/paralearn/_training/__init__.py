"""`Model`: training, data, and saving."""
