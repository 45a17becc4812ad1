"""Tracking geometry, in millimetres, radians and GeV."""
