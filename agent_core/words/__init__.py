"""Matches plain words to text, in English and Chinese, for the searches of code and of tools."""
