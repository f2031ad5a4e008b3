extends: search_conformer.yaml
asr_config: train_asr_transformer.yaml
genes: {kernel: null}
