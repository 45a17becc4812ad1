"""`Program`, tracing, and rewrites of programs."""
