# The deuteron in an oscillator basis with ħω = 7 MeV.
_target_: qtorch.physics.deuteron.Deuteron
states: 3  # The size of the basis: up to 20 in the one_hot encoding, and 4,096 in gray.
potential: -5.68658111  # V₀, in MeV.
encoding: auto  # one_hot (a qubit for each state) up to ten states, and gray (log₂ as many) beyond.
