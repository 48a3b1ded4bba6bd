"""What `/context` and `/cost` show, as pages that any front end can print or browse."""
