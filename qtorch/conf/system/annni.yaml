# The ANNNI spin chain at one point of its phase diagram.
_target_: qtorch.physics.annni.ANNNI
spins: 12  # From 4 to 20.
kappa: 0.5  # The next-nearest-neighbour coupling.
h: 0.5  # The transverse field.
sweeps: null  # A number chooses the short, approximate circuit of so many sweeps. See model.complete.
