_target_: my_task.ShowerData
showers: 3000
batch_size: 128
