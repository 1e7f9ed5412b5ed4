"""Requests, statuses, the waits, and the bridge to asyncio."""
