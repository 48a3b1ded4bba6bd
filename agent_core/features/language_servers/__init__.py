"""Language servers: they tell the model of the errors that its edits bring in, and work out renames."""
