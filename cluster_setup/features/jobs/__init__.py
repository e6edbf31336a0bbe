"""A user's job: what is asked for, where it goes, and watching it to its end."""
