# A nucleus in a valence space: the p, sd or pf shell, or that of an interaction file.
_target_: qtorch.physics.shell.ShellModel
nucleus: 8Be  # Also as Be8.
interaction: null  # A KSHELL .snt or NuShellX .int file. Null is a schematic surface-delta interaction.
model_space: null  # The .sp file with the orbits of an .int file. Null is the one of the same name.
projection: null  # The total M. Null is 0 or 1/2, where states of every J appear. A higher one keeps only J ≥ M.
