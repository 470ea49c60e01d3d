"""Ask a cuDNN library for its version. It needs no GPU, but ends the process if its sibling files are missing."""

import ctypes
import os
import sys

if __name__ == "__main__":
    os.environ["PATH"] = os.path.dirname(sys.argv[1]) + os.pathsep + os.environ.get("PATH", "")
    number = ctypes.CDLL(sys.argv[1]).cudnnGetVersion()
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)  # 8.9.7 is 8907, and 9.1.0 is 90100
    version = "{}.{}.{}".format(major, rest // 100, rest % 100)
    sys.stdout.write("\n@rldoctor-probe " + ascii({"version": version}) + "\n")
