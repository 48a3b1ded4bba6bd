"""Images for the model: from files and the clipboard, fitted to the provider."""
