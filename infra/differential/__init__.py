"""Generated handlers, run on plain asyncio, straight through, and with re-entries forced."""
