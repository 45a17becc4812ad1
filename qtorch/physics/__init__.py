"""The Hamiltonians of nuclei, molecules and spin chains, and the geometry of tracking."""
