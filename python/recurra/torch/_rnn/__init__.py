"""The recurrent operation beneath the modules in eager calls, autograd and transforms."""
