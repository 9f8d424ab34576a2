// Frozen models and their streams, on NumPy arrays.
#include "recurra/frozen.h"

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <stdexcept>
#include <vector>

#include "architecture.h"
#include "launch.h"
#include "numpy_array.h"

namespace recurra::python {
namespace {

// In the order of recurra.weights.Entry.
constexpr std::array kEntryFields{&recurra_rnn_weights::weight_ih, &recurra_rnn_weights::weight_hh,
                                  &recurra_rnn_weights::bias_ih,   &recurra_rnn_weights::bias_hh,
                                  &recurra_rnn_weights::weight_hr, &recurra_rnn_weights::peephole};

// What a model's calls and its streams both need to know of it.
struct Sizes {
  recurra_dtype dtype;
  int64_t output_size;
  double weight_count;

  // The validator refuses an input that this does not fit.
  [[nodiscard]] recurra_tensor output_like(recurra_tensor input) const {
    if (input.rank < 2) return {};
    input.dtype = dtype;
    input.shape[input.rank - 1] = output_size;
    return input;
  }

  [[nodiscard]] double multiply_adds(const recurra_tensor& input) const {
    double count = weight_count;
    for (int axis = 0; axis + 1 < input.rank; ++axis)
      count *= static_cast<double>(input.shape[axis]);
    return count;
  }
};

class Model {
 public:
  Model(nb::handle architecture, const nb::list& entries)
      : desc_(read_architecture(architecture)),
        directions_(desc_.direction == RECURRA_BIDIRECTIONAL ? 2 : 1),
        state_size_(desc_.projection_size > 0 ? desc_.projection_size : desc_.hidden_size) {
    const auto count = static_cast<int64_t>(entries.size());
    if (count == 0 || count % directions_ != 0 || count / directions_ != desc_.num_layers) {
      throw Refusal(RECURRA_BAD_VALUE, "expected an entry for each direction of each layer");
    }
    std::deque<Array> arrays;
    std::vector<recurra_rnn_weights> weights(count);
    for (int64_t index = 0; index < count; ++index) {
      for (size_t field = 0; field < kEntryFields.size(); ++field) {
        weights[index].*kEntryFields[field] =
            arrays.emplace_back(entries[index][nb::int_(field)], "a weight").tensor();
      }
    }
    desc_.dtype = weights[0].weight_hh.dtype;
    recurra_frozen* frozen = nullptr;
    check(recurra_freeze(&desc_, weights.data(), &frozen));
    frozen_.reset(frozen);
    sizes_ = {desc_.dtype, directions_ * state_size_, 0};
    for (const recurra_rnn_weights& entry : weights) {
      // The 64 stands for the gates' own arithmetic, which is most of a narrow layer's.
      sizes_.weight_count += static_cast<double>(entry.weight_hh.shape[0] *
                                                 (entry.weight_ih.shape[1] + state_size_ + 64));
    }
  }

  nb::tuple run(nb::handle x, nb::handle h_0, nb::handle c_0, nb::handle lengths, nb::handle resets,
                bool batch_first, int32_t threads) const {
    const std::array<Array, 5> given{
        {{x, "input"}, {h_0, "h_0"}, {c_0, "c_0"}, {lengths, "lengths"}, {resets, "resets"}}};
    const recurra_rnn_inputs inputs{
        .layout = batch_first ? RECURRA_BATCH_MAJOR : RECURRA_TIME_MAJOR,
        .input = given[0].tensor(),
        .h_0 = given[1].tensor(),
        .c_0 = given[2].tensor(),
        .lengths = given[3].tensor(),
        .resets = given[4].tensor()};
    const recurra_rnn_shape shape{.steps = inputs.input.shape[batch_first ? 1 : 0],
                                  .batch_size = inputs.input.shape[batch_first ? 0 : 1]};
    const auto state = [&](int64_t width) {
      return dense(compute_type(desc_.dtype), {},
                   {desc_.num_layers * directions_, shape.batch_size, width});
    };
    const Array output(sizes_.output_like(inputs.input));
    const Array h_n(state(state_size_));
    const Array c_n(desc_.cell == RECURRA_LSTM ? state(desc_.hidden_size) : recurra_tensor{});
    const recurra_rnn_outputs outputs{output.tensor(), h_n.tensor(), c_n.tensor()};

    const recurra_context context{.threads = threads};
    Launch needs{.multiply_adds = sizes_.multiply_adds(inputs.input)};
    check(recurra_frozen_workspace_size(frozen(), &shape, &context, &needs.workspace_bytes));
    launch(needs, context, [&](const recurra_context* with_workspace) {
      return recurra_frozen_forward(frozen(), &inputs, &outputs, with_workspace);
    });
    return nb::make_tuple(output.object(), h_n.object(), c_n.object());
  }

  [[nodiscard]] const recurra_frozen* frozen() const { return frozen_.get(); }
  [[nodiscard]] const Sizes& sizes() const { return sizes_; }

 private:
  recurra_rnn_desc desc_;
  int64_t directions_;
  int64_t state_size_;
  Sizes sizes_{};
  std::unique_ptr<recurra_frozen, void (*)(recurra_frozen*)> frozen_{nullptr, recurra_frozen_free};
};

class Stream {
 public:
  Stream(const Model& model, int64_t batch_size, bool batch_first, int32_t threads)
      : sizes_(model.sizes()), batch_first_(batch_first) {
    const recurra_context context{.threads = threads};
    recurra_stream* stream = nullptr;
    check(recurra_stream_create(model.frozen(), batch_size, &context, &stream));
    stream_.reset(stream);
  }

  nb::object step(nb::handle x, nb::handle lengths, nb::handle hold) {
    const Array input(x, "input");
    const Array counts(lengths, "lengths");
    const Array held(hold, "hold");
    const Array output(sizes_.output_like(input.tensor()));
    const recurra_stream_io io{input.tensor(), output.tensor(), batch_first_, counts.tensor(),
                               held.tensor()};
    recurra_stream* stream = idle();
    recurra_status status = RECURRA_OK;
    busy_ = true;
    {
      std::optional<nb::gil_scoped_release> released;
      if (sizes_.multiply_adds(io.input) > kMostWorkUnderGil) released.emplace();
      status = recurra_stream_run(stream, &io);
    }
    busy_ = false;
    check(status);
    return output.object();
  }

  nb::tuple state() {
    recurra_tensor h{};
    recurra_tensor c{};
    check(recurra_stream_state(idle(), RECURRA_ALL_ROWS, &h, &c));
    const nb::object self = nb::find(this);
    return nb::make_tuple(numpy_view(h, self), numpy_view(c, self));
  }

 private:
  [[nodiscard]] recurra_stream* idle() const {
    if (busy_)
      throw std::runtime_error("another thread is stepping this stream; give each its own");
    return stream_.get();
  }

  Sizes sizes_;
  bool batch_first_;
  bool busy_ = false;  // guarded by the GIL
  std::unique_ptr<recurra_stream, void (*)(recurra_stream*)> stream_{nullptr, recurra_stream_free};
};

}  // namespace

void bind_frozen(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<Model>(module, "FrozenModel")
      .def(nb::init<nb::handle, const nb::list&>())
      .def("run", &Model::run, "x"_a.none(), "h_0"_a.none(), "c_0"_a.none(), "lengths"_a.none(),
           "resets"_a.none(), "batch_first"_a, "threads"_a, "Gives the output, h_n and c_n.");
  nb::class_<Stream>(module, "Stream")
      .def(nb::init<const Model&, int64_t, bool, int32_t>(), "model"_a, "batch_size"_a,
           "batch_first"_a, "threads"_a)
      .def("step", &Stream::step, "x"_a.none(), "lengths"_a = nb::none(), nb::kw_only(),
           "hold"_a = nb::none(),
           "Takes one step, (B, I), or a chunk laid out like the model's input, and gives its "
           "output.\n\nA row takes only `lengths[row]` steps, and none where the boolean mask "
           "`hold` is true. The rest of its output is 0.")
      .def("_state", &Stream::state, "Views of h and c.");
}

}  // namespace recurra::python
