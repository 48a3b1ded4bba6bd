"""What the inline and plain front ends do alike."""
