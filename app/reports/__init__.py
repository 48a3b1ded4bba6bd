"""What commands show, in forms that any front end can print or browse."""
