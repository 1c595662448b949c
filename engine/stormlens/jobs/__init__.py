"""Job files: lists of commands to run unattended."""
