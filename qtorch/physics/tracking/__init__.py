"""The geometry of the TrackML detector, and of the tracks that cross it."""
