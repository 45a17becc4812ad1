"""Generates the small jet samples that ship with qtorch. See docs/samples.md."""
