"""Reading tables from the file formats that analyses use."""
