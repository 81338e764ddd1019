"""The encoding stage: models, dataset readers, the prompt library and generated images."""
