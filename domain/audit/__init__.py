"""What an audit gives back."""
