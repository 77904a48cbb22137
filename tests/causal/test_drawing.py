import os
import subprocess
import sys


def test_to_svg_label_with_empty_first_line_does_not_crash():
    code = r"""
from causal.graphs.drawing import Drawing, DrawnEdge
names = ["A", "\nB", "\n", "\n\nC\n\n", "\\nD", "&#10;E", "\rF", ""]
print(Drawing(names, [DrawnEdge("A", "--", "\nB")], {"A": "decision"}).to_svg())
"""
    # glibc then fills fresh memory with a nonzero byte, so freeing an uninitialized pointer always crashes.
    environment = os.environ | {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    process = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    assert ">box: decision<" in process.stdout
