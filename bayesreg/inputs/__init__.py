"""From the user's tables, labels and settings to validated arrays."""
