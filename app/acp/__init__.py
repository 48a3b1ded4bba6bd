"""`jace acp`: an editor as the front end, through the Agent Client Protocol."""
