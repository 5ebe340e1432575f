"""The ports within one process: on a state folder, or in memory on a virtual clock."""
