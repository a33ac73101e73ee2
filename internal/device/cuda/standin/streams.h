// Streams, events and graphs. Queued work runs only when it is waited for, or when its stream is full.

namespace {

using Work = std::function<void()>;
using Graph = std::vector<Work>;

struct Capture {
  Graph graph;
  bool isRelaxed, isInvalid = false;
  std::thread::id thread = std::this_thread::get_id();
};

struct Stream {
  Context* context;
  std::deque<Work> queue;
  i64 finished = 0;
  std::optional<Capture> capture;
};

struct Event {
  Context* context;
  // time is null unless the event is timed.
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
  Stream* stream = nullptr;
  i64 position = 0;
  bool isCaptured = false;
};

std::set<Stream*> streams;
std::set<Graph*> instances;

i64 endOf(Stream* stream) { return stream->finished + stream->queue.size(); }

void runUntil(Stream* stream, i64 position) {
  for (Context* c = stream->context; stream->finished < position; stream->finished++) {
    Work work = std::move(stream->queue.front());
    stream->queue.pop_front();
    runningDevice = indexOf(c);
    runningKernel = "a copy";
    if (!c->failed) work();
    if (fault) {
      fprintf(stderr, "stand-in: %s in %s\n", fault, runningKernel);
      c->failed = true;
      fault = nullptr;
    }
  }
}

bool isOurs(Stream* stream) { return streams.count(stream) && stream->context == current; }

Result enqueue(Stream* stream, Work work) {
  constexpr int mostQueued = 100;
  if (!isOurs(stream)) return InvalidHandle;
  if (stream->capture) {
    stream->capture->graph.push_back(work);
    return stream->capture->isInvalid ? CaptureInvalidated : Success;
  }
  stream->queue.push_back(work);
  runUntil(stream, endOf(stream) - mostQueued);
  return Success;
}

Result wait(Stream* stream, i64 position) {
  counters["waits"]++;
  runUntil(stream, position);
  return stream->context->failed ? IllegalAddress : Success;
}

// spoilsCapture is for a call that a capture of this stream cannot hold.
bool spoilsCapture(Stream* stream) {
  if (!isOurs(stream) || !stream->capture) return false;
  stream->capture->isInvalid = true;
  return true;
}

// spoilsStrictCaptures is for a call such as cuMemAlloc, which only the relaxed mode allows meanwhile.
bool spoilsStrictCaptures() {
  bool any = false;
  for (Stream* stream : streams) any |= stream->capture && !stream->capture->isRelaxed && spoilsCapture(stream);
  return any;
}

}  // namespace

API cuStreamCreate(Stream** stream, unsigned) {
  IN_CONTEXT;
  streams.insert(*stream = new Stream{current});
  return Success;
}

API cuStreamSynchronize(Stream* stream) {
  IN_CONTEXT;
  if (!isOurs(stream)) return InvalidHandle;
  return spoilsCapture(stream) ? CaptureUnsupported : wait(stream, endOf(stream));
}

API cuEventCreate(Event** event, unsigned flags) {
  IN_CONTEXT;
  constexpr unsigned disableTiming = 2;
  *event = new Event{current};
  if (!(flags & disableTiming)) (*event)->time = std::make_shared<std::chrono::steady_clock::time_point>();
  return Success;
}

API cuEventDestroy_v2(Event* event) {
  IN_CONTEXT;
  delete event;
  return Success;
}

API cuEventElapsedTime(float* ms, Event* start, Event* end) {
  IN_CONTEXT;
  if (!start->time || !end->time || !start->stream || !end->stream) return InvalidHandle;
  if (start->stream->finished < start->position || end->stream->finished < end->position) return NotReady;
  *ms = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return Success;
}

API cuEventRecord(Event* event, Stream* stream) {
  IN_CONTEXT;
  if (!event || !isOurs(stream) || event->context != current) return InvalidHandle;
  if (event->time) enqueue(stream, [time = event->time] { *time = std::chrono::steady_clock::now(); });
  *event = {current, event->time, stream, endOf(stream), stream->capture.has_value()};
  return Success;
}

API cuEventQuery(Event* event) {
  IN_CONTEXT;
  if (event->isCaptured) return spoilsCapture(event->stream), CapturedEvent;
  return !event->stream || event->stream->finished >= event->position ? Success : NotReady;
}

API cuEventSynchronize(Event* event) {
  IN_CONTEXT;
  if (event->isCaptured) return spoilsCapture(event->stream), CapturedEvent;
  return event->stream ? wait(event->stream, event->position) : Success;
}

API cuStreamWaitEvent(Stream* stream, Event* event, unsigned flags) {
  IN_CONTEXT;
  if (!event || flags) return InvalidValue;
  if (event->isCaptured || spoilsCapture(stream)) return CaptureIsolation;
  return enqueue(stream, [recorded = *event] {
    if (recorded.stream) runUntil(recorded.stream, recorded.position);
  });
}

API cuStreamBeginCapture_v2(Stream* stream, int mode) {
  IN_CONTEXT;
  constexpr int relaxed = 2;
  if (!isOurs(stream) || mode < 0 || mode > relaxed) return InvalidValue;
  if (stream->capture) return IllegalState;
  stream->capture = Capture{{}, mode == relaxed};
  return Success;
}

API cuStreamEndCapture(Stream* stream, Graph** graph) {
  IN_CONTEXT;
  *graph = nullptr;
  if (!isOurs(stream) || !stream->capture) return IllegalState;
  if (!stream->capture->isRelaxed && stream->capture->thread != std::this_thread::get_id()) return CaptureWrongThread;
  Capture ended = *std::exchange(stream->capture, std::nullopt);
  if (ended.isInvalid || isBroken("capture")) return CaptureInvalidated;
  *graph = new Graph(ended.graph);
  return Success;
}

API cuGraphInstantiateWithFlags(Graph** instance, Graph* graph, u64 flags) {
  IN_CONTEXT;
  if (!graph || flags) return InvalidValue;
  counters["graphs"]++;
  instances.insert(*instance = new Graph(*graph));
  return Success;
}

API cuGraphDestroy(Graph* graph) {
  IN_CONTEXT;
  delete graph;
  return Success;
}

API cuGraphExecDestroy(Graph* instance) {
  IN_CONTEXT;
  if (!instances.erase(instance)) return InvalidValue;
  counters["graphs"]--;
  delete instance;
  return Success;
}

API cuGraphLaunch(Graph* instance, Stream* stream) {
  IN_CONTEXT;
  if (!instances.count(instance)) return InvalidValue;
  if (spoilsCapture(stream)) return CaptureUnsupported;
  counters["graphLaunches"]++;
  if (isBroken("graph")) return Success;
  return enqueue(stream, [nodes = *instance] {
    for (const Work& node : nodes) {
      if (!fault) node();
    }
  });
}
