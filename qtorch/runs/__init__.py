"""Runs from Python: composing settings, training, and opening, applying and comparing the results."""
