"""`asr.sh --python espnet-dies-python`: Python itself, but with our `asr_train` for ESPnet's.

`asr.sh` can name no training module outside `espnet2.bin`, and this is its only hook.
"""

import os
import sys


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:2] == ["-m", "espnet2.bin.asr_train"]:
        arguments[1] = "espnet_dies.plugin.asr_train"
    os.execv(sys.executable, [sys.executable, *arguments])


if __name__ == "__main__":
    main()
