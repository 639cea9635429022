"""The Markov chain for a likelihood that is not normal. Every move is judged by the exact one."""
