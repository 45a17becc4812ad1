# Add any other argument of lightning.Trainer with a plus: +trainer.precision=64
_target_: lightning.Trainer
accelerator: cpu
devices: 1
max_epochs: -1  # Training stops at this limit or the next, whichever comes first. -1 lifts one.
max_steps: null  # Null leaves this and the next two to the model's task.
val_check_interval: null  # The steps between validations.
check_val_every_n_epoch: null
gradient_clip_val: auto  # The task's choice. Null does not clip.
num_sanity_val_steps: 0
enable_checkpointing: false
enable_model_summary: false
enable_progress_bar: true
