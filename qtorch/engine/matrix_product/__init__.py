"""Wide, shallow circuits as exact matrix product states, contracted one wire at a time."""
