"""A model in a GGUF file, served by llama.cpp in a child process."""
