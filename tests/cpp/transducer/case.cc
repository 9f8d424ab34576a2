#include "transducer/case.h"

#include <algorithm>
#include <cmath>

#include "support/dtype.h"
#include "support/text.h"

namespace recurra::test {

Shape TransducerCase::lattice_shape() const {
  return {batch_size(), std::ranges::max(frames) + padding, std::ranges::max(labels) + 1 + padding};
}

int64_t TransducerCase::padded_row(int64_t b, int64_t t, int64_t u) const {
  const Shape shape = lattice_shape();
  return (b * shape[1] + t) * shape[2] + u;
}

int64_t TransducerCase::row(int64_t b, int64_t t, int64_t u) const {
  if (!packed) return padded_row(b, t, u);
  int64_t start = 0;
  for (int64_t before = 0; before < b; ++before) start += frames[before] * (labels[before] + 1);
  return t == 0 ? start + u : start + t * (labels[b] + 1) + u;
}

Shape TransducerCase::node_shape(int64_t columns) const {
  Shape shape = packed ? Shape{row(batch_size(), 0, 0)} : lattice_shape();
  shape.push_back(columns);
  return shape;
}

TransducerCase random_transducer_case(Random& random) {
  TransducerCase test{
      .operation = random.pick(
          {Operation::kJoint, Operation::kLoss, Operation::kFusedLoss, Operation::kFusedLoss}),
      .dtype = random.pick(
          {RECURRA_FLOAT32, RECURRA_FLOAT32, RECURRA_FLOAT64, RECURRA_FLOAT16, RECURRA_BFLOAT16}),
      .frames = {},
      .labels = {},
      .padding = random.between(0, 2),
      .width = random.pick({1, 8, 9, 16, 33, 65}),
      .vocabulary = random.pick({2, 7, 16, 17, 49, 97, 130}),
      .activation = random.pick({RECURRA_ACTIVATION_NONE, RECURRA_ACTIVATION_RELU,
                                 RECURRA_ACTIVATION_RELU, RECURRA_ACTIVATION_TANH}),
      .dropout = random.pick({0.0, 0.0, 0.3}),
      .fastemit_lambda = random.pick({0.0, 0.25}),
      .strides = random.pick({Strides::kDense, Strides::kDense, Strides::kPadded,
                              Strides::kTransposed, Strides::kStepped, Strides::kFlipped}),
      .seed = random.bits()};
  for (int32_t count = random.between(1, 4); count > 0; --count) {
    test.frames.push_back(random.between(1, 10));
    test.labels.push_back(random.between(0, 9));
  }
  test.blank = random.between(0, test.vocabulary - 1);
  test.packed = test.operation != Operation::kFusedLoss && random.chance(0.4);
  test.normalized = test.operation == Operation::kLoss && random.chance(0.2);
  test.clamp = test.operation == Operation::kLoss && random.chance(0.2) ? 0.0625 : 0;
  return test;
}

std::string describe(const TransducerCase& test) {
  return text("operation=", static_cast<int>(test.operation), " dtype=", test.dtype,
              " frames=", test.frames, " labels=", test.labels, " padding=", test.padding,
              " width=", test.width, " vocabulary=", test.vocabulary, " blank=", test.blank,
              " packed=", test.packed, " activation=", test.activation, " dropout=", test.dropout,
              " normalized=", test.normalized, " clamp=", test.clamp,
              " fastemit_lambda=", test.fastemit_lambda,
              " strides=", static_cast<int>(test.strides), " seed=", test.seed);
}

Arrays draw_arguments(const TransducerCase& test) {
  Random random(test.seed);
  const auto draw = [&](double* values, int64_t count, double amplitude) {
    std::generate_n(values, count, [&] { return rounded(test.dtype, random.within(amplitude)); });
  };
  const Shape lattice = test.lattice_shape();
  Arrays arrays{{"encoded", Array({lattice[0], lattice[1], test.width}, kNaN)},
                {"predicted", Array({lattice[0], lattice[2], test.width}, kNaN)},
                {"targets", Array({lattice[0], lattice[2] - 1}, -1)},
                {"weight", Array({test.vocabulary, test.width})},
                {"bias", Array({test.vocabulary})}};
  for (const char* name : {"frame_lengths", "target_lengths", "predicted_lengths", "packed_ends",
                           "dropout_seeds", "grad_losses"}) {
    arrays[name] = Array({lattice[0]});
  }
  draw(arrays["weight"].values.data(), test.vocabulary * test.width, 2 / std::sqrt(test.width));
  draw(arrays["bias"].values.data(), test.vocabulary, 1);
  for (int64_t b = 0; b < lattice[0]; ++b) {
    const auto set = [&](const char* name, int64_t value) {
      arrays[name].values[b] = static_cast<double>(value);
    };
    set("frame_lengths", test.frames[b]);
    set("target_lengths", test.labels[b]);
    set("predicted_lengths", test.labels[b] + 1);
    set("packed_ends", test.row(b + 1, 0, 0));
    set("dropout_seeds", random.between(0, 1 << 30));
    arrays["grad_losses"].values[b] = random.pick({1.0, 1.0, -0.5, 0.0});
    draw(arrays["encoded"].row(b, 0), test.frames[b] * test.width, 1);
    draw(arrays["predicted"].row(b, 0), (test.labels[b] + 1) * test.width, 1);
    for (int64_t u = 0; u < test.labels[b]; ++u) {
      const int64_t label = random.between(0, test.vocabulary - 2);
      *arrays["targets"].row(b, u) = static_cast<double>(label < test.blank ? label : label + 1);
    }
  }
  if (test.operation == Operation::kFusedLoss) return arrays;
  const bool is_joint = test.operation == Operation::kJoint;
  const int64_t columns = is_joint ? test.width : test.vocabulary;
  Array& rows = arrays[is_joint ? "grad_output" : "logits"] = Array(test.node_shape(columns), kNaN);
  test.for_each_node([&](int64_t b, int64_t t, int64_t u) {
    draw(&rows.values[test.row(b, t, u) * columns], columns, 3);
  });
  return arrays;
}

}  // namespace recurra::test
