"""What decides how tables lie in memory. Processes that exchange them must agree on it."""

from importlib.metadata import version

from tenfill.backends.vector.simd import VECTOR_BYTES

BUILD = f"tenfill {version('tenfill')} with {8 * VECTOR_BYTES}-bit vectors"
