"""The stored format: how jobs, tasks, runners and notices are laid out in any store."""
