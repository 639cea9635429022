"""A ``Fit`` in a netCDF file. docs/input-and-storage.md describes the format."""
