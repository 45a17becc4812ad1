"""Short forms of `qtorch.train` and `Run.predict` for the tests."""

import qtorch


def train(*overrides, folder, **given):
    """The metrics of a run without a progress bar."""
    return qtorch.train("trainer.enable_progress_bar=false", *overrides, folder=folder, **given).metrics


def predict(run, source, output, **options):
    return qtorch.Run(run, **options).predict(source, output)
