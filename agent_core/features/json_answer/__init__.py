"""`--json-schema`: answers that a script can rely on."""
