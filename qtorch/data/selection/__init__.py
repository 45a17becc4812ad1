"""From files of events to a table of selected, weighted rows: samples, cuts and expressions."""
