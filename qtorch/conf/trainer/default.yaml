# Add any other argument of lightning.Trainer with a plus: +trainer.precision=64
_target_: lightning.Trainer
accelerator: cpu
devices: 1
# Training stops at whichever limit comes first; -1 lifts one.
max_epochs: -1
# The model's task fills in these four.
max_steps: null
val_check_interval: null  # In steps.
check_val_every_n_epoch: null
gradient_clip_val: auto  # Null does not clip.
num_sanity_val_steps: 0
enable_checkpointing: false
enable_model_summary: false
enable_progress_bar: true
