"""The command line. Each command parses its options, calls the API function of the same name and prints the result."""
