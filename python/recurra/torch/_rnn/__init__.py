"""The recurrent operation beneath the modules, for eager calls, autograd, tracers and transforms."""
