"""Plans on screen: their review, their live tree, and what a task changed."""
