"""What the store keeps of forgotten events, and how it hides and overwrites the rest."""
