"""The commands: one module for each noun, with its requests, handlers, results and text."""
