"""The OpenAI-compatible servers that mindxtrain runs itself: `local`, and the front of llama.cpp."""
