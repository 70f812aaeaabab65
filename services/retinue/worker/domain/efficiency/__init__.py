"""The decisions behind the efficiency switches."""
