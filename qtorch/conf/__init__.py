"""Hydra configs. They live in the package so that they ship in the wheel."""
