# Sends the config and metrics to Weights & Biases. Needs the extra qtorch-hep[wandb].
_target_: lightning.pytorch.loggers.WandbLogger
project: qtorch
name: null
offline: false
