"""What the platform team wants: the policy, and the engine that holds a pod to it."""
