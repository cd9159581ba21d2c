"""Takes a namespace's running pods to the policy, or back: in place first, and by safe restarts second.

It works as a controller does. `loop` looks at the namespace, `steps.next_step` compares what is with what should be
and names what to do, and `loop` does that and looks again. Every write names the version that was seen, so it fails
if the object has changed since. A write that fails is simply asked for again by the next step, if it is still right.
"""
