"""What can be proved of a Graph without running it."""
