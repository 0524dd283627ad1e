"""What runs handlers and tools: claims, replay and the context. It imports the client."""
