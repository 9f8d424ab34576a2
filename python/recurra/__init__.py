"""Fast recurrent-network kernels. The PyTorch modules are in `recurra.torch`."""
