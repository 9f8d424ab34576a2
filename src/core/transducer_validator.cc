// The joint and the losses.
#include "core/transducer_validator.h"

#include <cmath>

#include "core/error.h"
#include "core/transducer_checks.h"

namespace recurra {
namespace {

void check_packing(const TensorChecker& tensors, const Tensor& ends, LatticeBatch& batch,
                   bool has_data) {
  checked_product(batch.batch_size, batch.frames, batch.positions);
  if (!present(ends)) return;
  tensors.require({"the packed offsets"}, ends, kIntegers, {{batch.batch_size, "batch"}});
  batch.packed_ends = row_view(ends);
  if (!has_data || batch.device.type != RECURRA_CPU) return;
  int64_t total = 0;
  for (int64_t utterance = 0; utterance < batch.batch_size; ++utterance) {
    const Lattice lattice = batch[utterance];
    total += lattice.nodes();
    if (lattice.packed_end != total) {
      fail(RECURRA_BAD_VALUE, "utterance ", utterance, " has the packed offset ",
           lattice.packed_end, "; expected ", total, ", the running sum of frames * (labels + 1)");
    }
  }
  if (total != batch.packed_rows) {
    fail(RECURRA_BAD_SHAPE, "there are ", batch.packed_rows, " packed rows; expected ", total,
         ", the sum of frames * (labels + 1)");
  }
}

void check_labels(const LatticeBatch& batch, const Targets& targets) {
  for (int64_t utterance = 0; utterance < batch.batch_size; ++utterance) {
    const Lattice lattice = batch[utterance];
    for (int64_t position = 0; position + 1 < lattice.positions; ++position) {
      const int64_t label = targets.label(lattice, position);
      if (!targets.is_label(label)) {
        fail(RECURRA_BAD_VALUE, "utterance ", utterance, " has the label ", label, " at targets[",
             utterance, ", ", position, "]; expected 0 to ", targets.vocabulary - 1,
             ", and not the blank, ", targets.blank);
      }
    }
  }
}

Shape padded_axes(const LatticeBatch& batch) {
  return {{batch.batch_size, "batch"}, {batch.frames, "frames"}, {batch.positions, "labels + 1"}};
}

Shape node_axes(const LatticeBatch& batch, Axis width) {
  return (batch.packed() ? Shape{{batch.packed_rows, "packed rows"}} : padded_axes(batch)) +
         Shape{width};
}

Shape joint_axes(const LatticeBatch& batch, const recurra_joint& joint, Axis middle) {
  return {{batch.batch_size, "batch"}, middle, {joint_width(joint), "joint width"}};
}

// Gives the batch's sizes, but not yet its lengths.
LatticeBatch check_joint(const recurra_joint& joint, bool has_data) {
  const Tensor& encoded = joint.encoded;
  const TensorChecker tensors = check_encoded(encoded, joint.activation, has_data);
  TensorChecker::require_rank({"predicted"}, joint.predicted, 3,
                              "[batch, labels + 1, joint width]");
  const LatticeBatch batch{encoded.device, encoded.dtype, encoded.shape[0], encoded.shape[1],
                           joint.predicted.shape[1]};
  tensors.require({"predicted"}, joint.predicted, {batch.dtype},
                  joint_axes(batch, joint, {batch.positions, "labels + 1"}));
  tensors.allow({"dropout_seeds"}, joint.dropout_seeds, kIntegers, {{batch.batch_size, "batch"}});
  if (std::isnan(joint.dropout) || joint.dropout < 0 || joint.dropout > 1) {
    fail(RECURRA_BAD_VALUE, "dropout is ", joint.dropout, "; expected 0 to 1");
  }
  return batch;
}

void check_joint_gradients(const LatticeBatch& batch, const recurra_joint& joint,
                           const Tensor& grad_encoded, const Tensor& grad_predicted) {
  const TensorChecker tensors(batch.device, "encoded", true);
  tensors.allow({"grad_encoded"}, grad_encoded, {batch.dtype},
                joint_axes(batch, joint, {batch.frames, "frames"}), Access::kWrite);
  tensors.allow({"grad_predicted"}, grad_predicted, {batch.dtype},
                joint_axes(batch, joint, {batch.positions, "labels + 1"}), Access::kWrite);
}

// Gives the batch's sizes, but not yet its lengths.
LatticeBatch shape_of_logits(const recurra_rnnt_inputs& inputs) {
  const Tensor& logits = inputs.logits;
  for (const Tensor* fused : {&inputs.joint.encoded, &inputs.weight, &inputs.bias}) {
    TensorChecker::forbid({"a joint, weight or bias"}, *fused, "so are logits");
  }
  if (!present(inputs.packed_ends)) {
    require_leader("logits", logits, 4, "[batch, frames, labels + 1, vocabulary]");
    return {logits.device, logits.dtype, logits.shape[0], logits.shape[1], logits.shape[2]};
  }
  require_leader("logits", logits, 2, "[packed rows, vocabulary]");
  if (inputs.packed_frames < 0) {
    fail(RECURRA_BAD_VALUE, "packed_frames is ", inputs.packed_frames, "; expected 0 or more");
  }
  return {.device = logits.device,
          .dtype = logits.dtype,
          .batch_size = inputs.targets.shape[0],
          .frames = inputs.packed_frames,
          .positions = checked_sum(inputs.targets.shape[1], 1),
          .packed_rows = logits.shape[0]};
}

void check_loss_options(const recurra_rnnt_inputs& inputs, bool fused) {
  if (!std::isfinite(inputs.fastemit_lambda) || inputs.fastemit_lambda < 0) {
    fail(RECURRA_BAD_VALUE, "fastemit_lambda is ", inputs.fastemit_lambda, "; expected 0 or more");
  }
  if (std::isnan(inputs.clamp)) fail(RECURRA_BAD_VALUE, "clamp is nan; expected a number");
  if (fused && (present(inputs.packed_ends) || inputs.normalized || inputs.clamp > 0)) {
    fail(RECURRA_BAD_VALUE, "packed_ends, normalized and clamp describe logits, which are missing");
  }
}

TensorChecker checker_for(const LatticeBatch& batch, bool fused, bool has_data) {
  return {batch.device, fused ? "encoded" : "logits", has_data};
}

Shape reserve_axes(const LatticeBatch& batch) {
  return padded_axes(batch) + Shape{{RECURRA_RNNT_RESERVE_WIDTH, "reserve width"}};
}

}  // namespace

JointProblem validate_inputs(const recurra_joint_inputs& inputs, bool has_data) {
  LatticeBatch batch = check_joint(inputs.joint, has_data);
  const TensorChecker tensors(batch.device, "encoded", has_data);
  batch.frame_lengths =
      check_lengths(tensors, "the frame lengths", inputs.encoded_lengths, batch.batch_size, 0,
                    {batch.frames, "the frames of encoded"}, has_data);
  batch.position_lengths =
      check_lengths(tensors, "the predictor's lengths", inputs.predicted_lengths, batch.batch_size,
                    0, {batch.positions, "the rows of predicted"}, has_data);
  if (inputs.packed_rows < 0) {
    fail(RECURRA_BAD_VALUE, "packed_rows is ", inputs.packed_rows, "; expected 0 or more");
  }
  batch.packed_rows = inputs.packed_rows;
  check_packing(tensors, inputs.packed_ends, batch, has_data);
  return {batch, inputs.joint};
}

JointForward validate_forward(const recurra_joint_inputs& inputs,
                              const recurra_joint_outputs& outputs) {
  const JointForward problem{validate_inputs(inputs, true), outputs};
  const TensorChecker tensors(problem.batch.device, "encoded", true);
  const Shape shape = node_axes(problem.batch, {joint_width(inputs.joint), "joint width"});
  tensors.require({"output"}, outputs.output, {problem.batch.dtype}, shape, Access::kWrite);
  tensors.allow({"mask"}, outputs.mask, {RECURRA_BOOL}, shape, Access::kWrite);
  return problem;
}

JointBackward validate_backward(const recurra_joint_inputs& inputs,
                                const recurra_joint_gradients& gradients) {
  const JointBackward problem{validate_inputs(inputs, true), gradients};
  const LatticeBatch& batch = problem.batch;
  TensorChecker(batch.device, "encoded", true)
      .require({"grad_output"}, gradients.grad_output, {batch.dtype},
               node_axes(batch, {joint_width(inputs.joint), "joint width"}));
  check_joint_gradients(batch, inputs.joint, gradients.grad_encoded, gradients.grad_predicted);
  return problem;
}

RnntProblem validate_inputs(const recurra_rnnt_inputs& inputs, bool has_data) {
  const bool fused = !present(inputs.logits);
  check_loss_options(inputs, fused);
  TensorChecker::require_rank({"targets"}, inputs.targets, 2, "[batch, labels]");
  LatticeBatch batch = fused ? check_joint(inputs.joint, has_data) : shape_of_logits(inputs);
  const TensorChecker tensors = checker_for(batch, fused, has_data);
  const int64_t vocabulary =
      fused ? check_output_layer(tensors, inputs.joint.encoded, inputs.weight, inputs.bias)
            : checked_width("the vocabulary", inputs.logits.shape[inputs.logits.rank - 1]);
  const Targets targets{matrix_view(inputs.targets), inputs.targets.shape[1], vocabulary,
                        checked_blank(inputs.blank, vocabulary)};
  tensors.require({"targets"}, inputs.targets, kIntegers,
                  {{batch.batch_size, "batch"}, {targets.width, "labels"}});

  const Axis most_labels =
      targets.width < batch.positions
          ? Axis{targets.width, "the width of targets"}
          : Axis{batch.positions - 1, fused ? "one less than the rows of predicted"
                                            : "one less than the third axis of logits"};
  batch.frame_lengths = check_lengths(
      tensors, "the frame lengths", inputs.frame_lengths, batch.batch_size, 1,
      {batch.frames, fused ? "the frames of encoded" : "the frames of logits"}, has_data);
  batch.position_lengths = check_lengths(tensors, "the target lengths", inputs.target_lengths,
                                         batch.batch_size, 0, most_labels, has_data);
  batch.uncounted_positions = 1;
  check_packing(tensors, inputs.packed_ends, batch, has_data);
  tensors.allow({"logits"}, inputs.logits, {batch.dtype},
                node_axes(batch, {vocabulary, "vocabulary"}));
  if (has_data && batch.device.type == RECURRA_CPU) check_labels(batch, targets);
  return {batch, targets, inputs};
}

RnntForward validate_forward(const recurra_rnnt_inputs& inputs,
                             const recurra_rnnt_outputs& outputs) {
  const RnntForward problem{validate_inputs(inputs, true), outputs};
  const LatticeBatch& batch = problem.batch;
  const TensorChecker tensors = checker_for(batch, problem.fused(), true);
  const Dtype compute = compute_type(batch.dtype);
  tensors.require({"losses"}, outputs.losses, {batch.dtype, compute}, {{batch.batch_size, "batch"}},
                  Access::kWrite);
  tensors.allow({"reserve"}, outputs.reserve, {compute}, reserve_axes(batch), Access::kWrite);
  tensors.allow({"alpha"}, outputs.alpha, {compute}, padded_axes(batch), Access::kWrite);
  tensors.allow({"beta"}, outputs.beta, {compute}, padded_axes(batch), Access::kWrite);
  return problem;
}

RnntBackward validate_backward(const recurra_rnnt_inputs& inputs,
                               const recurra_rnnt_gradients& gradients) {
  const RnntBackward problem{validate_inputs(inputs, true), gradients};
  const LatticeBatch& batch = problem.batch;
  const TensorChecker tensors = checker_for(batch, problem.fused(), true);
  const Dtype compute = compute_type(batch.dtype);
  const Axis vocabulary{problem.targets.vocabulary, "vocabulary"};
  tensors.require({"reserve"}, gradients.reserve, {compute}, reserve_axes(batch),
                  Access::kReadDenseRows);
  tensors.require({"grad_losses"}, gradients.grad_losses, {batch.dtype, compute},
                  {{batch.batch_size, "batch"}});
  if (!problem.fused()) {
    for (const Tensor* fused : {&gradients.grad_encoded, &gradients.grad_predicted,
                                &gradients.grad_weight, &gradients.grad_bias}) {
      TensorChecker::forbid({"a gradient of the fused loss"}, *fused, "the inputs are logits");
    }
    tensors.require({"grad_logits"}, gradients.grad_logits, {batch.dtype},
                    node_axes(batch, vocabulary), Access::kWrite);
    return problem;
  }
  TensorChecker::forbid({"grad_logits"}, gradients.grad_logits, "the fused loss has no logits");
  check_joint_gradients(batch, inputs.joint, gradients.grad_encoded, gradients.grad_predicted);
  tensors.allow({"grad_weight"}, gradients.grad_weight, {batch.dtype},
                {vocabulary, {joint_width(inputs.joint), "joint width"}}, Access::kWrite);
  tensors.allow({"grad_bias"}, gradients.grad_bias, {batch.dtype}, {vocabulary}, Access::kWrite);
  return problem;
}

}  // namespace recurra
