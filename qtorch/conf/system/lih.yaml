# Lithium hydride in STO-3G: two electrons in three orbitals.
_target_: qtorch.physics.lih.LiH
bond_length: 2.2  # In ångström, from 0.1 to 100.
qubits: 4  # 4 for the tapered parity mapping, or 6 for Jordan-Wigner.
