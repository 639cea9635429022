"""The PyMC and ArviZ layer. Import its modules when they are first needed."""
