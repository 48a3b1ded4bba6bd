"""Parts that add tools, prompt sections and reminders to an agent. The loop imports none of them."""
