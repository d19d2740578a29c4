"""The operations, a module for each subject. Importing one declares them."""
