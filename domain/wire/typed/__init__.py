"""What `values` and `annotations` need of pydantic to make typed values come back equal."""
