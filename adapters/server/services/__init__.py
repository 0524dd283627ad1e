"""The requests that the server answers itself, without the writer."""
