"""The parts of opscope.torch_profiler. Each module may import only those that are listed after it.

routing: decides whether opscope or the real profiler serves a profile.
backend: takes the place of the object to which torch's `profile` delegates.
events: builds torch's event objects.
windows: records one cycle of a profile, and reads it.
"""
