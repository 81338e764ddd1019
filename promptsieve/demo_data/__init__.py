"""The demo's pictures and prompt library. CREDITS.txt says where they come from."""
