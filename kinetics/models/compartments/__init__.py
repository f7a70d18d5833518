"""One- and two-tissue compartment models, by weighted least squares.

Two tissues give C = a·E(α₁) + b·E(α₂), where E(α) = exp(−αt) ⊗ Cp. One tissue has only the first term.

    free     the rate constants, where all are fitted
    fixed    the same, where the user has fixed some
    model    the models, with each curve's own delay and blood volume
"""
