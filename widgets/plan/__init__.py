"""Plans on screen: their review, their live tree, and their story."""
