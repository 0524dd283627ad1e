"""`tasktrail audit …`"""
