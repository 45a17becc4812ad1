# Add any other argument of lightning.Trainer with a plus: +trainer.precision=64
_target_: lightning.Trainer
accelerator: cpu
devices: 1
# Training stops at whichever limit comes first; -1 lifts one.
max_steps: 1000
max_epochs: -1
gradient_clip_val: 1.0
num_sanity_val_steps: 0
enable_checkpointing: false
enable_model_summary: false
enable_progress_bar: true
