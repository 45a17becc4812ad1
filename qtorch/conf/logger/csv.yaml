# Writes logs/metrics.csv in the run folder.
_target_: lightning.pytorch.loggers.CSVLogger
name: logs
version: ""
