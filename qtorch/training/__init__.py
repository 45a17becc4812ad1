"""Running Lightning's trainer: callbacks, saved progress, and the processes of a distributed run."""
