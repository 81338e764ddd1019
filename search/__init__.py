"""The search stage: prompt search, heads, retrieval and metrics, on cached tensors and with no model."""
