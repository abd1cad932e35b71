"""Text from people and for people: reading their files, showing values, and taking secrets out."""
