"""A module for each family of fields. Importing one declares its fields."""
