"""The qtorch commands: they turn a config into objects, run them and write the results."""
