# The Lipkin-Meshkov-Glick model, in units of the level spacing.
_target_: qtorch.physics.lmg.LMG
particles: 4  # From 2 to 24, with a qubit each.
coupling: 1.0  # V.
qeom: complete  # The operators for excited states. Or rpa or second_rpa, which fail at strong coupling.
