"""The transducer: its joint, its losses, and greedy decoding."""
