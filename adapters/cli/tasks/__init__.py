"""`tasktrail task …`"""
