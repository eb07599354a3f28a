"""One module for each subcommand, imported only once Django is loaded."""
