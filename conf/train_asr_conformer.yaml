# A Conformer of about a million parameters, for a corpus of a few hours.
frontend_conf: {fs: 16000, n_fft: 512, win_length: 400, hop_length: 160, n_mels: 40}
normalize: utterance_mvn
normalize_conf: {norm_vars: true}

encoder: conformer
encoder_conf:
    input_layer: conv2d
    num_blocks: 4
    output_size: 80
    attention_heads: 4
    linear_units: 240
    macaron_style: true
    rel_pos_type: latest
    use_cnn_module: true
    cnn_module_kernel: 15
    dropout_rate: 0.1
    positional_dropout_rate: 0.0
decoder: transformer
decoder_conf:
    num_blocks: 1
    attention_heads: 4
    linear_units: 240
    dropout_rate: 0.1
    positional_dropout_rate: 0.0
model_conf: {ctc_weight: 0.5, lsm_weight: 0.1}

optim: adamw
optim_conf: {lr: 4.0e-3, weight_decay: 0.1}
scheduler: onecyclelr # total_steps and max_lr are filled in for each individual.
scheduler_conf: {pct_start: 0.15}
batch_type: sorted
batch_size: 16
max_epoch: 30
best_model_criterion: [[train, loss, min]]
keep_nbest_models: 1
