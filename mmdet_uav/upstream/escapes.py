"""Two of MMDetection's docstrings have bad escapes. Installed without bytecode, as uv does, they warn at import."""

import warnings

warnings.filterwarnings("ignore", "invalid escape sequence", SyntaxWarning, r".*\bmmdet\b")
