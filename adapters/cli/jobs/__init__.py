"""`tasktrail job …`"""
