"""The search for the nearest point: branch and bound on a ball, with threads."""
