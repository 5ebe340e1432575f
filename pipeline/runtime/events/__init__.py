"""Reading the events on a user's topic."""
