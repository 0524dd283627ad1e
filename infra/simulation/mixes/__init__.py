"""The random commands, in one mix for each subject.

A mix maps a route to a weight and to a function that makes the command's fields. To add a command,
add such an entry. If a route has several entries, words after the route tell them apart.

The order of the entries, and of the random draws in each function, decides what a seed does.
"""
