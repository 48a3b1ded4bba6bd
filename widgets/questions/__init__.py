"""The modals that ask the user, and their queue."""
