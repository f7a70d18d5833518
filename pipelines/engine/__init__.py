"""Running any model over any image, on threads or a cluster, within a budget of memory."""
