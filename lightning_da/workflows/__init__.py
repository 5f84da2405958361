"""What the command line runs, built only from the public parts."""
