"""The HDF5 store and the task it holds: classes, splits and the prompt library."""
