"""One module for each topic, with a function `run(bench)`."""
