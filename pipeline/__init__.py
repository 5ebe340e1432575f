"""The method, the Faust agent and the command line."""
