"""usage: watch.py DIR. Watches a run with TensorBoard's Python loader, and at each line of input prints the steps shown."""

import sys

from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

# A size of 0 keeps every point.
events = EventAccumulator(sys.argv[1], tensor_size_guidance={"scalars": 0})
for _ in sys.stdin:
    print([event.step for event in events.Reload().Tensors("loss")], flush=True)
