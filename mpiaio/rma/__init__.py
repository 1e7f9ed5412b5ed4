"""One-sided communication.

`api` and the classes behind `Win` are light. The rest loads when the first window is made.
"""
