"""What a recipe's `$train_cmd`, such as `slurm.pl --mem 4G`, and its conf file ask of a queue."""

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from espnet_dies.errors import UserError, refuse, suggest
from espnet_dies.files import read_text, user_path

LOCAL = ("run.pl", "stdout.pl")
# The queue and default conf file of each of Kaldi's programs.
PROGRAMS = {
    "slurm.pl": ("slurm", "conf/slurm.conf"),
    "queue.pl": ("sge", "conf/queue.conf"),
    "queue-freegpu.pl": ("sge", "conf/queue.conf"),
    "pbs.pl": ("pbs", "conf/pbs.conf"),
}
SUBMITTERS = {"slurm": "sbatch", "sge": "qsub", "pbs": "qsub"}
# Without a conf file: the queue's own defaults, and these options.
BUILT_IN = {
    "slurm": "option mem=* --mem $0\noption time=* --time $0\noption gpu=* --gres=gpu:$0\n"
    "option num_threads=* --cpus-per-task $0",
    "sge": "command qsub -V -S /bin/bash\noption mem=* -l mem_free=$0\n"
    "option time=* -l h_rt=$0\noption gpu=* -l gpu=$0\noption num_threads=* -pe smp $0",
    "pbs": "command qsub -V\noption mem=* -l mem=$0\noption time=* -l walltime=$0\n"
    "option gpu=* -l ngpus=$0\noption num_threads=* -l ncpus=$0",
}


@dataclass(frozen=True)
class Queue:
    kind: str
    submit: list[str]  # The command, which takes a job script after these words.


def _split(text: str, where: object) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError as error:
        raise UserError(f"{where}: {str(error).lower()}; balance the quotes") from None


def _options(words: list[str], cmd: str) -> tuple[dict[str, str], list[str]]:
    """Kaldi's `--name value` pairs, and the words such as `-l x=y` that go to the queue as is."""
    options, passed, rest = {}, [], iter(words)
    for word in rest:
        if not word.startswith("--"):
            passed.append(word)
        elif value := next(rest, None):
            options[word[2:].replace("-", "_")] = value
        else:
            raise UserError(f"--cmd '{cmd}': {word} has no value; write it as '{word} VALUE'")
    return options, passed


def read_queue(cmd: str, gpus: int) -> Queue | None:
    """None where `cmd` runs things on this machine."""
    program, *words = _split(cmd, f"--cmd '{cmd}'") or [LOCAL[0]]
    if (program := Path(program).name) in LOCAL:
        return None
    if program not in PROGRAMS:
        known = suggest(program, [*PROGRAMS, *LOCAL])
        raise UserError(f"--cmd {program}: not supported; give Dask a --scheduler, or {known}")
    kind, default = PROGRAMS[program]
    options, passed = _options(words, cmd)
    options.pop("max_jobs_run", None)  # It limits a job array, and --nj limits our jobs.
    is_named, path = "config" in options, user_path(options.pop("config", default))
    conf = read_text(path) if is_named or path.exists() else BUILT_IN[kind]
    submit, rules, problems = [SUBMITTERS[kind]], {}, []
    if gpus:
        options["gpu"] = "1"
    for number, line in enumerate(conf.split("\n"), 1):
        match _split(line, f"{path}:{number}"):
            case []:
                pass
            case ["command", first, *others]:
                submit = [first, *others]
            case ["option", setting, *arguments] if "=" in setting:
                rules[setting] = arguments
            case ["default", setting] if "=" in setting:
                options.setdefault(*setting.split("=", 1))
            case _:
                problems.append(f"{path}:{number}: start it with command, option or default")
    for name, value in options.items():
        rule = rules.get(f"{name}={value}", rules.get(f"{name}=*"))
        if rule is None:
            problems.append(f"{path}: has no line for --{name} {value}; add 'option {name}=* ...'")
        submit += [word.replace("$0", value) for word in rule or ()]
    if not shutil.which(submit[0]):
        problems.append(f"{submit[0]}: not found; run this where jobs are submitted, or use run.pl")
    refuse(problems)
    return Queue(kind, submit + passed)
