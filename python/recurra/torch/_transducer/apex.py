"""The modules of `apex.contrib.transducer`."""

import torch
from torch import Tensor, nn

from recurra import _core
from recurra.torch._transducer import operators
from recurra.torch._transducer.arguments import (
    Integers,
    count,
    dropout_seeds,
    integers,
    is_autocast,
    require_tensor,
)
from recurra.torch._transducer.losses import compute_loss
from recurra.torch._transducer.operators import (
    JointOptions,
    JointTensors,
    LossOptions,
    LossTensors,
)


class TransducerJoint(nn.Module):
    """`dropout(relu(f[b, t] + g[b, u]))` for every frame t and position u.

    Args:
        pack_output: Leave out the padding, and give one row for each valid (b, t, u) in turn.
        relu: Apply the ReLU.
        dropout: In training mode, drop elements with probability `dropout_prob`.
        opt, fwd_tile_size: These choose kernels in apex, and have no effect here.
        probe_mask: Each call appends to `mask_probe` a uint8 tensor shaped like the output, with 1
            where an element passed the ReLU and dropout.
    """

    def __init__(
        self,
        pack_output: bool = False,
        relu: bool = False,
        dropout: bool = False,
        opt: int = 1,
        fwd_tile_size: int = 4,
        dropout_prob: float = 0,
        probe_mask: bool = False,
    ) -> None:
        super().__init__()
        if not 0 <= dropout_prob <= 1:
            raise _core.ArgumentError(f"dropout_prob is {dropout_prob}; expected 0 to 1")
        self.pack_output = pack_output
        self.relu = relu
        self.dropout = dropout
        self.opt = opt
        self.fwd_tile_size = fwd_tile_size
        self.dropout_prob = dropout_prob
        self.mask_probe: list[Tensor] | None = [] if probe_mask else None

    def forward(
        self,
        f: Tensor,
        g: Tensor,
        f_len: Integers,
        g_len: Integers,
        batch_offset: Tensor | None = None,
        packed_batch: int | Tensor = 0,
    ) -> Tensor:
        """Gives (B, T, U, H) with -1 in the padding, or (packed_batch, H).

        Args:
            f: (B, T, H), from the encoder.
            g: (B, U, H), from the predictor.
            f_len, g_len: (B,), the valid rows of each. `g_len` is one more than the labels.
            batch_offset: For packed output, `cumsum(f_len * g_len)`.
            packed_batch: For packed output, the last of `batch_offset`.
        """
        require_tensor("f", f)
        require_tensor("g", g)
        if self.pack_output and batch_offset is None:
            raise _core.ArgumentError("pack_output needs batch_offset and packed_batch")
        if is_autocast(f):
            dtype = torch.promote_types(f.dtype, g.dtype)  # As adding them would.
            f, g = f.to(dtype), g.to(dtype)
        probability = float(self.dropout_prob) if self.dropout and self.training else 0.0
        tensors = JointTensors(
            f,
            g,
            dropout_seeds(probability, f),
            integers(f_len, f),
            integers(g_len, f),
            integers(batch_offset, f) if self.pack_output and batch_offset is not None else None,
        )
        options = JointOptions(
            activation="relu" if self.relu else "none",
            dropout=probability,
            packed_rows=count(packed_batch) if self.pack_output else 0,
            keep_mask=self.mask_probe is not None,
        )
        results = operators.joint(tuple(tensors), tuple(options))
        if self.mask_probe is not None:
            self.mask_probe.append(results[1].view(torch.uint8))
        return results[0]


class TransducerLoss(nn.Module):
    """The transducer's loss for each utterance, from raw logits.

    Args:
        fuse_softmax_backward, opt: These choose kernels in apex, and have no effect here.
        packed_input: The logits are packed, as `TransducerJoint` packs its output.
    """

    def __init__(
        self, fuse_softmax_backward: bool = True, opt: int = 1, packed_input: bool = False
    ) -> None:
        super().__init__()
        self.fuse_softmax_backward = fuse_softmax_backward
        self.opt = opt
        self.packed_input = packed_input

    def forward(
        self,
        x: Tensor,
        label: Tensor,
        f_len: Integers,
        y_len: Integers,
        blank_idx: int,
        batch_offset: Tensor | None = None,
        max_f_len: int | Tensor | None = None,
        debug_list: list[Tensor] | None = None,
    ) -> Tensor:
        """Gives (B,), in the type of `x`; under autocast, in at least float32.

        Args:
            x: (B, T, U, V), or packed, (N, V).
            label: (B, U - 1).
            f_len, y_len: (B,), the frames and the labels of each utterance.
            batch_offset: For packed input, `cumsum(f_len * (y_len + 1))`.
            max_f_len: For packed input, the largest of `f_len`.
            debug_list: If empty, it receives alpha and beta: (B, T, U), as logarithms.
        """
        require_tensor("x", x)
        packed_ends, packed_frames = None, 0
        if self.packed_input:
            if batch_offset is None or max_f_len is None:
                raise _core.ArgumentError("packed_input needs batch_offset and max_f_len")
            packed_ends, packed_frames = integers(batch_offset, x), count(max_f_len)
        options = LossOptions(
            packed_frames=packed_frames,
            blank=count(blank_idx),
            keep_lattice=debug_list is not None and len(debug_list) == 0,
        )
        source = LossTensors(logits=x, packed_ends=packed_ends)
        losses, *lattice = compute_loss(source, (label, f_len, y_len), options, "none")
        if debug_list is not None:
            debug_list.extend(lattice)
        return losses
