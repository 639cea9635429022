"""Everything that imports PyMC. Import these modules where they are first needed."""
