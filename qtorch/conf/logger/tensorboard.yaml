# Writes to logs/ in the run folder. Needs the extra qtorch-hep[tensorboard].
_target_: lightning.pytorch.loggers.TensorBoardLogger
name: logs
version: ""
default_hp_metric: false
