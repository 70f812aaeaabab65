"""Speaking to an agent in the dialect of OpenAI's chat completions."""
