"""Named teammates, who claim tasks from a board and exchange mail."""
