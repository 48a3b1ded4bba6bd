"""Talking to models: the provider table, wire adapters and retries."""
