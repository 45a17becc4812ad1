"""Hiding what Lightning says that does not concern a qtorch run."""

import logging
import warnings


def quieten_lightning() -> None:
    """Hide Lightning's adverts, its advice on loader workers (our data is in memory) and its deprecations."""
    from lightning.pytorch.utilities.warnings import PossibleUserWarning

    for library in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(library).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    # A model whose weights are all frozen has no optimiser, and the run says so itself.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"lightning\.pytorch\.core\.optimizer")
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"lightning\.pytorch\.utilities")
