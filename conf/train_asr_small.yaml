frontend_conf:
    n_fft: 512
    win_length: 400
    hop_length: 160
    n_mels: 40
normalize: utterance_mvn
normalize_conf:
    norm_vars: false
encoder: rnn
encoder_conf:
    num_layers: 3
    hidden_size: 128
    output_size: 128
    subsample: [2, 2]
    dropout: 0.1
decoder: rnn
decoder_conf:
    num_layers: 1
    hidden_size: 96
    dropout: 0.1
    att_conf:
        adim: 64
        aconv_chans: 10
        aconv_filts: 15
model_conf:
    ctc_weight: 0.5
    lsm_weight: 0.1
optim: adamw
optim_conf:
    lr: 3.0e-3
    weight_decay: 0.05
scheduler: onecyclelr
scheduler_conf:
    pct_start: 0.15
batch_type: sorted
batch_size: 16
max_epoch: 30
best_model_criterion: [[train, loss, min]]
keep_nbest_models: 1
