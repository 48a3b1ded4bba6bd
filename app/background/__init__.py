"""Works the queue of background tasks. Each needs a whole agent, which no part of the core may make."""
