"""What all the code needs to run: the array type, compilation, memory, progress and messages."""

from bayesreg.runtime.arrays import Array, Indices, Selection
from bayesreg.runtime.memory import blocks, free_memory, require_memory
from bayesreg.runtime.messages import listed, warn
from bayesreg.runtime.progress import LONG_SECONDS, is_nested, nested, tracked
