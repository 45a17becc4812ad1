_target_: qtorch.data.TrackMLData
path: null  # A folder of .npz hit graphs. Without it, events come from the built-in simulation.
test_path: null  # If given, the whole test set.
phi_sectors: null  # Required when an event has several files.
validation_fraction: 0.15
test_fraction: 0.15
simulated_events: 100
simulation_seed: 0
