#include "recurra/frozen.h"

#include <memory>

#include "api/guard.h"
#include "core/rnn_validator.h"
#include "cpu/backend.h"
#include "cpu/frozen.h"
#include "cpu/stream.h"

struct recurra_frozen {
  std::shared_ptr<const recurra::cpu::FrozenModel> shared;
};

struct recurra_stream : recurra::cpu::Stream {
  using Stream::Stream;
};

using recurra::guarded;
using recurra::or_default;
using recurra::required;

recurra_status recurra_freeze(const recurra_rnn_desc* desc, const recurra_rnn_weights* weights,
                              recurra_frozen** model) {
  return guarded([&] {
    recurra_frozen*& result = required(model, "model");
    const recurra::Network network(required(desc, "desc"));
    recurra::validate_frozen_weights(network, weights);
    result = new recurra_frozen{std::make_shared<recurra::cpu::FrozenModel>(network, weights)};
  });
}

void recurra_frozen_free(recurra_frozen* model) { delete model; }

recurra_status recurra_frozen_workspace_size(const recurra_frozen* model,
                                             const recurra_rnn_shape* shape,
                                             const recurra_context* context, size_t* bytes) {
  return guarded([&] {
    const recurra::Network& network = required(model, "model").shared->network();
    const recurra::BatchShape batch = recurra::validate_shape(required(shape, "shape"));
    required(bytes, "bytes") = static_cast<size_t>(recurra::cpu::rnn_backend().workspace_bytes(
        {network, batch, RECURRA_PASS_INFERENCE, or_default(context), true}));
  });
}

recurra_status recurra_frozen_forward(const recurra_frozen* model, const recurra_rnn_inputs* inputs,
                                      const recurra_rnn_outputs* outputs,
                                      const recurra_context* context) {
  return guarded([&] {
    const recurra::cpu::FrozenModel& frozen = *required(model, "model").shared;
    recurra::RnnForward problem = recurra::validate_frozen_forward(
        frozen.network(), required(inputs, "inputs"), required(outputs, "outputs"));
    problem.frozen_weights = frozen.weights();
    recurra::cpu::rnn_backend().forward(problem, or_default(context));
  });
}

recurra_status recurra_stream_create(const recurra_frozen* model, int64_t batch_size,
                                     const recurra_context* context, recurra_stream** stream) {
  return guarded([&] {
    recurra_stream*& result = required(stream, "stream");
    result = new recurra_stream(required(model, "model").shared, batch_size, or_default(context));
  });
}

void recurra_stream_free(recurra_stream* stream) { delete stream; }

recurra_status recurra_stream_run(recurra_stream* stream, const recurra_stream_io* io) {
  return guarded([&] {
    recurra_stream& own = required(stream, "stream");
    const recurra_stream_io& given = required(io, "io");
    own.run(given, recurra::validate_stream_io(own.network(), own.batch_size(), given));
  });
}

recurra_status recurra_stream_step(recurra_stream* stream, const void* input, void* output) {
  if (stream == nullptr) return recurra_stream_run(stream, nullptr);
  const auto rows = [&](const void* data, int64_t width) {
    const int64_t shape[] = {stream->batch_size(), width};
    return recurra_dense_tensor(const_cast<void*>(data), stream->network().dtype, 2, shape);
  };
  const recurra_stream_io io{.input = rows(input, stream->network().input_size),
                             .output = rows(output, stream->network().output_size())};
  return recurra_stream_run(stream, &io);
}

recurra_status recurra_stream_reset(recurra_stream* stream, int64_t row) {
  return guarded([&] { required(stream, "stream").reset(row); });
}

recurra_status recurra_stream_state(recurra_stream* stream, int64_t row, recurra_tensor* h,
                                    recurra_tensor* c) {
  return guarded([&] {
    const recurra::cpu::Stream::State state = required(stream, "stream").state(row);
    if (h != nullptr) *h = state.h;
    if (c != nullptr) *c = state.c;
  });
}
