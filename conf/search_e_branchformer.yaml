extends: search_conformer.yaml
asr_config: train_asr_e_branchformer.yaml
genes:
    kernel: {path: encoder_conf.cgmlp_conv_kernel}
