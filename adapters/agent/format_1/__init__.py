"""Rebuilding the requests of model calls that are stored in format 1.

Such a call holds no request, only a recipe for it and its digest. The code here must keep giving
the same bytes, so it shares nothing with the code that makes new requests.
"""
