"""Training, from the data check to the report."""
