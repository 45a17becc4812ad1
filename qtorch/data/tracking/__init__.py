"""Hit graphs: reading, building, simulating and batching them."""
