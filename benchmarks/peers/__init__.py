"""Scripts that do a command's work without weald. Each is timed as a whole process."""
