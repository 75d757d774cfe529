"""Output for people to read: plots, tables and the live terminal view."""
