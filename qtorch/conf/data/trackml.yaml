_target_: qtorch.data.TrackMLData
path: null  # A folder of .npz hit graphs or of raw events. Without it, the built-in simulation.
test_path: null  # If given, the whole test set.
phi_sectors: null  # Required when an event has several graph files. Raw and simulated events are cut up so.
eta_sectors: 1
validation_fraction: 0.15
test_fraction: 0.15
simulated_events: 100
simulation_seed: 0

# The graphs of raw and simulated events. These are the HEP.TrkX cuts.
use_truth: true  # False takes all hits, endcaps included: see experiment=tracking_full.
min_pt: 1.0  # GeV
max_phi_slope: 0.0006  # rad/mm
max_z0: 100.0  # mm

min_layers: 3  # Of a reconstructed track.
join_sectors: true  # A step is a whole event. False makes it one sector.
wedges: 1  # More cuts that into several steps.
cache: null  # The folder for the graphs of raw events. Null is the user's cache.
memory_mb: 250  # What does not fit is loaded again at each step.
