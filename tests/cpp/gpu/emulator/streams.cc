// Streams, events and graphs. Queued work is a list of operations, each naming those that it
// follows.
#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "controls.h"
#include "machine.h"

namespace emulator {

struct Operation {
  std::function<bool()> work;
  std::vector<int64_t> follows;
  const Stream* stream;
};

struct Graph {
  std::map<int64_t, Operation> operations;  // by the order of their making
  Stream* origin = nullptr;                 // while it is being captured
};

// What a stream's next operation follows, or what an event stands for.
struct Frontier {
  std::vector<int64_t> operations;
  Graph* capture = nullptr;
};

struct Stream {
  int device;
  Frontier frontier;
  Frontier before_capture;
};

struct Event {
  int device;
  Frontier frontier;
};

namespace {

// Handles last as long as the process.
struct State {
  std::deque<Stream> streams{{0}, {1}};  // the devices' default streams come first
  std::deque<Event> events;
  std::deque<Graph> graphs;
  Graph queued;
  int64_t operations_made = 0;
};

State& state() {
  static State shared;
  return shared;
}

thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

Stream& resolve(cudaStream_t stream) {
  return stream != nullptr ? *stream : state().streams[current_device()];
}

bool counts_down(int64_t& countdown) {
  return std::exchange(countdown, std::max<int64_t>(countdown - 1, -1)) == 0;
}

void append(Stream& stream, std::function<bool()> work) {
  Frontier& frontier = stream.frontier;
  Graph& graph = frontier.capture != nullptr ? *frontier.capture : state().queued;
  graph.operations[state().operations_made] = {std::move(work), frontier.operations, &stream};
  frontier.operations = {state().operations_made++};
}

// Removes from `graph` the operations that `wanted` stand for or follow.
std::map<int64_t, Operation> extract(Graph& graph, std::vector<int64_t> wanted) {
  std::map<int64_t, Operation> taken;
  while (!wanted.empty()) {
    auto node = graph.operations.extract(wanted.back());
    wanted.pop_back();
    if (node.empty()) continue;
    wanted.insert(wanted.end(), node.mapped().follows.begin(), node.mapped().follows.end());
    taken.insert(std::move(node));
  }
  return taken;
}

// A missing wait shows best when one stream runs as far ahead as it may, so most orders rank the
// streams at random, and take the best that is ready.
bool run_in_a_legal_order(const std::map<int64_t, Operation>& operations) {
  std::map<int64_t, int> unmet;
  std::multimap<int64_t, int64_t> followers;
  std::vector<int64_t> ready;
  for (const auto& [id, operation] : operations) {
    for (const int64_t earlier : operation.follows) {
      if (!operations.contains(earlier)) continue;
      ++unmet[id];
      followers.emplace(earlier, id);
    }
    if (!unmet.contains(id)) ready.push_back(id);
  }
  std::map<const Stream*, uint64_t> ranks;
  const auto rank = [&](int64_t id) {
    return ranks.try_emplace(operations.at(id).stream, dice()()).first->second;
  };
  const uint64_t percent_by_rank = std::array{0, 90, 100}.at(dice()() % 3);
  bool sound = true;
  while (!ready.empty()) {
    const auto chosen = dice()() % 100 < percent_by_rank
                            ? std::ranges::max_element(ready, {}, rank)
                            : ready.begin() + static_cast<int64_t>(dice()() % ready.size());
    const int64_t id = *chosen;
    ready.erase(chosen);
    sound &= operations.at(id).work();
    for (auto [next, end] = followers.equal_range(id); next != end; ++next) {
      if (--unmet[next->second] == 0) ready.push_back(next->second);
    }
  }
  return sound;
}

bool forbidden_by_a_capture() {
  return capture_mode != cudaStreamCaptureModeRelaxed &&
         std::ranges::any_of(state().graphs,
                             [](const Graph& graph) { return graph.origin != nullptr; });
}

// Runs no more than the host has waited for, so that work which nothing waits for shows as missing.
cudaError_t wait_for(const std::vector<int64_t>& operations) {
  if (forbidden_by_a_capture()) return cudaErrorStreamCaptureUnsupported;
  ++controls().host_waits;
  return run_in_a_legal_order(extract(state().queued, operations)) ? cudaSuccess
                                                                   : cudaErrorLaunchFailure;
}

}  // namespace

bool may_allocate() {
  ++controls().allocations;
  return !forbidden_by_a_capture();
}

cudaError_t enqueue(cudaStream_t stream, std::function<bool()> work) {
  if (resolve(stream).device != current_device()) return cudaErrorInvalidResourceHandle;
  if (counts_down(controls().launches_before_failing_one)) return cudaErrorLaunchFailure;
  if (controls().runs_at_once) return work() ? cudaSuccess : cudaErrorLaunchFailure;
  if (!controls().runs_nothing) append(resolve(stream), std::move(work));
  return cudaSuccess;
}

}  // namespace emulator

using emulator::lock_machine;
using emulator::resolve;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const auto lock = lock_machine();
  if (flags != cudaStreamNonBlocking) return cudaErrorInvalidValue;  // the only kind emulated
  ++emulator::controls().allocations;
  *stream = &emulator::state().streams.emplace_back(emulator::Stream{emulator::current_device()});
  return cudaSuccess;
}

void emulator_make_stream(int device, cudaStream_t* stream) {
  *stream = &emulator::state().streams.emplace_back(emulator::Stream{device});
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  const auto lock = lock_machine();
  ++emulator::controls().allocations;
  *event = &emulator::state().events.emplace_back(emulator::Event{emulator::current_device()});
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto lock = lock_machine();
  if (event->device != resolve(stream).device) return cudaErrorInvalidResourceHandle;
  event->frontier = resolve(stream).frontier;
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto lock = lock_machine();
  ++emulator::controls().event_waits;
  if (emulator::counts_down(emulator::controls().waits_before_dropping_one)) return cudaSuccess;
  emulator::Stream& waiter = resolve(stream);
  emulator::Graph* capture = event->frontier.capture;
  if (capture != nullptr && capture->origin == nullptr) return cudaErrorInvalidValue;
  if (waiter.frontier.capture != capture) {
    if (waiter.frontier.capture != nullptr) return cudaErrorStreamCaptureIsolation;
    waiter.before_capture = std::exchange(waiter.frontier, {{}, capture});
  }
  std::vector<int64_t>& follows = waiter.frontier.operations;
  for (const int64_t id : event->frontier.operations) {
    if (std::ranges::count(follows, id) == 0) follows.push_back(id);
  }
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto lock = lock_machine();
  if (resolve(stream).frontier.capture != nullptr) return cudaErrorStreamCaptureUnsupported;
  return emulator::wait_for(resolve(stream).frontier.operations);
}

cudaError_t cudaDeviceSynchronize() {
  const auto lock = lock_machine();
  std::vector<int64_t> everything;
  everything.reserve(emulator::state().queued.operations.size());
  for (const auto& [id, operation] : emulator::state().queued.operations) everything.push_back(id);
  return emulator::wait_for(everything);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, emulator::capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id) {
  const auto lock = lock_machine();
  const emulator::Graph* capture = resolve(stream).frontier.capture;
  *status = capture != nullptr ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  *id = reinterpret_cast<uintptr_t>(capture);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const auto lock = lock_machine();
  if (stream == nullptr || stream->frontier.capture != nullptr)
    return cudaErrorStreamCaptureUnsupported;
  emulator::Graph& graph = emulator::state().graphs.emplace_back(emulator::Graph{.origin = stream});
  stream->before_capture = std::exchange(stream->frontier, {{}, &graph});
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto lock = lock_machine();
  emulator::Graph* capture = *graph = resolve(stream).frontier.capture;
  if (capture == nullptr || capture->origin != stream) return cudaErrorInvalidValue;
  emulator::Graph unjoined = *capture;
  emulator::extract(unjoined, stream->frontier.operations);
  for (emulator::Stream& member : emulator::state().streams) {
    if (member.frontier.capture == capture) member.frontier = member.before_capture;
  }
  capture->origin = nullptr;
  return unjoined.operations.empty() ? cudaSuccess : cudaErrorStreamCaptureUnjoined;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* runnable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *runnable = graph;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
  const auto lock = lock_machine();
  return emulator::enqueue(
      stream, [runnable] { return emulator::run_in_a_legal_order(runnable->operations); });
}
