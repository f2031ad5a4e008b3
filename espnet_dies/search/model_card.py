"""The README of an exported model."""

from espnet_dies.files import Tree
from espnet_dies.inputs import describe_input, takes_features
from espnet_dies.settings import Decoding
from espnet_dies.tables import markdown_table, markdown_text

CARD = """\
---
tags: [espnet, audio, automatic-speech-recognition]
---

# Speech recogniser {id}

An ESPnet hybrid CTC/attention model of {params:,} parameters, evolved by espnet-dies.{frozen}

## Use

```python
import {reader}
from espnet2.bin.asr_inference import Speech2Text

speech2text = Speech2Text.from_pretrained("model.zip", {options})
print(speech2text({speech})[0][0])
```

Give it {input}. `model.zip` stands for the packed model's path. To load the
folder instead, pass the paths of `config.yaml` and `model.pth` to `Speech2Text`{lm_files}.

## Error rates

In percent, {lm}. The model was chosen on dev, so that rate is optimistic.

{rates}

## Data

{data}

## Genes

{genes}

## Lineage

Each model started from the weights of the one before: {lineage}.
"""


def model_card(card: Tree, decoding: Decoding, config: Tree) -> str:
    if takes_features(config):
        reader, speech = "kaldiio", 'kaldiio.load_mat("feats.ark:17")'
    else:
        reader, speech = "soundfile", 'soundfile.read("speech.wav")[0]'
    frozen, has_lm = card.get("frontend_params"), card.get("lm")  # Older exports lack both.
    options = decoding.model_dump(exclude_defaults=True) | {"ctc_weight": decoding.ctc_weight}
    rates = [[name, f"{s['cer']:.2f}", f"{s['wer']:.2f}"] for name, s in card["scores"].items()]
    data = [[part, d["name"], f"{d['utterances']:,}"] for part, d in card["data"].items()]
    return CARD.format(
        id=card["id"],
        params=card["params"],
        options=", ".join(f"{key}={value}" for key, value in options.items()),
        frozen=f" Its frozen front end has {frozen:,} more." if frozen else "",
        reader=reader,
        speech=speech,
        input=describe_input(config),
        lm_files=", with `lm_train_config` and `lm_file` for the LM" if has_lm else "",
        lm="with the language model, but for dev" if has_lm else "without a language model",
        rates=markdown_table([["set", "CER", "WER"], *rates]),
        data=markdown_table([["part", "data directory", "utterances"], *data]),
        genes=markdown_table([["gene", "value"], *([k, str(v)] for k, v in card["genes"].items())]),
        lineage=markdown_text(" → ".join(card["lineage"])),
    )
