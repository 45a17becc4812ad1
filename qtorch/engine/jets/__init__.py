"""Derivatives of any order, from a state that carries its own derivatives along.

Move every operand to ``x + e₁ v₁ + ... + eₖ vₖ``, where each ``eᵢ² = 0``. A quantity then becomes a *jet* of
``2ᵏ`` components: component ``m`` is its mixed derivative along the directions whose bits are set in ``m``.
The last component of the outputs is the derivative along all k directions, and that of the adjoint gradient
is this derivative's gradient. Nothing is approximated.
"""
