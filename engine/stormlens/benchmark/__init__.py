"""`bench`: how fast each stage runs on a user's own machine, cluster or archive."""
