"""The tables of a task file. `docs/task-file.md` explains each key."""
