"""`espnet-dies-asr-train`: `asr_train`'s arguments, with `--teacher` and `--teaching_conf`."""

import sys

from espnet_dies.errors import UserError
from espnet_dies.plugin.task import TaughtASRTask


def main(arguments: list[str] | None = None) -> None:
    try:
        TaughtASRTask.main(cmd=arguments)
    except UserError as error:
        sys.exit(error.report())


if __name__ == "__main__":
    main()
