"""Replays: saying a conversation's turns again in a new tree, where no tool runs.

The *original* is the tree that is replayed. Its *script* lists the user's turns, and the *recorded
calls* of each. A script holds only the ids of nodes, whose contents stay in the original.
"""
