"""Ways of driving the product that several test files share."""

import csv
import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "espnet_dies"]
TIMINGS = ("seconds", "decode_seconds")


def dies(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def succeed(*arguments, **options):
    done = dies(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def search_arguments(data, exp, config="search_mini"):
    sets = ["--train", data / "train_nodev", "--valid", data / "train_dev"]
    return [str(word) for word in ("search", config, *sets, "--exp", exp)]


def rows(exp):
    """results.csv without its timings."""
    with (exp / "results.csv").open() as table:
        return [{k: v for k, v in row.items() if k not in TIMINGS} for row in csv.DictReader(table)]


def tiny_config(**values):
    from espnet_dies.asr.training_config import check_config
    from espnet_dies.trees import with_values

    config = {
        "frontend_conf": {"n_mels": 12},
        "encoder_conf": {"num_layers": 3, "hidden_size": 10, "output_size": 9},
        "decoder": "rnn",
        "decoder_conf": {
            "num_layers": 1,
            "hidden_size": 8,
            "att_conf": {"adim": 7, "aconv_chans": 3, "aconv_filts": 4},
        },
        "token_list": ["<blank>", "<unk>", *"abcdefghij", "<sos/eos>"],
    }
    return check_config(with_values(config, values), "test", 0)


STOCK = """
import json, sys
sys.modules["espnet_dies"] = None  # Importing it now fails.
import soundfile, torch, yaml
from espnet2.bin.asr_inference import Speech2Text
folder, *paths = sys.argv[1:]
settings = yaml.safe_load(open(f"{folder}/decode.yaml"))
stock = Speech2Text(f"{folder}/config.yaml", f"{folder}/model.pth", **settings)
stock.asr_model.load_state_dict(torch.load(f"{folder}/model.pth", weights_only=True), strict=True)
texts = [stock(soundfile.read(path, dtype="float32")[0])[0][0] for path in paths]
print(json.dumps([" ".join(text.split()) for text in texts]))
"""


def stock_transcripts(folder, paths):
    """What stock ESPnet, unable to import us and run from elsewhere, makes of an export."""
    command = [sys.executable, "-c", STOCK, str(folder), *map(str, paths)]
    done = subprocess.run(command, capture_output=True, text=True, cwd="/")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def stock_model(folder):
    """An export in stock's `Speech2Text`, in this process, with every weight matched."""
    import torch
    import yaml
    from espnet2.bin.asr_inference import Speech2Text

    settings = yaml.safe_load((folder / "decode.yaml").read_text())
    stock = Speech2Text(folder / "config.yaml", folder / "model.pth", **settings)
    stock.asr_model.load_state_dict(torch.load(folder / "model.pth"), strict=True)
    return stock
