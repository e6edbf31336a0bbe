"""General methods that find the cause of a failure which no check explains.

They ask what differs from the node's peers, what has changed since it last worked, and what the failing step says.
It has no stage and no check: `verify` calls it.
"""
