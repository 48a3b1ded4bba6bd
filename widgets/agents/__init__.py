"""The agents at work: who they are, a strip of what each does, and a drawer of their transcripts."""
