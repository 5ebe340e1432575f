"""The task file: questions, labels, settings and presets. `docs/task-file.md` explains each key."""
