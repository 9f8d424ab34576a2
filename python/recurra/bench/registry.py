"""The suites that `recurra bench` offers. The first is the default."""

from recurra.bench import gpu, rnn, transducer

SUITES = {
    suite.name: suite
    for suite in [
        rnn.SUITE,
        rnn.JAX_SUITE,
        rnn.FROZEN_SUITE,
        rnn.TVM_SUITE,
        transducer.SUITE,
        transducer.JAX_SUITE,
        gpu.SUITE,
        gpu.TRANSDUCER_SUITE,
    ]
}
