# The default's initial individual: a projected BLSTM of just under a million parameters.
frontend_conf:
    fs: 16000
    n_fft: 512
    win_length: 400
    hop_length: 224 # 28 ms after subsampling. At 40 ms, CTC cannot spell out fast speech.
    n_mels: 80
normalize: utterance_mvn
normalize_conf:
    norm_vars: true

encoder: rnn
encoder_conf:
    num_layers: 4
    hidden_size: 112
    output_size: 112
    subsample: [2]
    dropout: 0.1
decoder: rnn
decoder_conf:
    num_layers: 1
    hidden_size: 72
    context_residual: true
    dropout: 0.1
    att_conf:
        adim: 48
        aconv_chans: 10
        aconv_filts: 15
model_conf:
    ctc_weight: 0.5
    lsm_weight: 0.1

optim: adamw
optim_conf:
    lr: 8.0e-3
    weight_decay: 0.1
scheduler: onecyclelr # total_steps and max_lr are filled in for each individual.
scheduler_conf:
    pct_start: 0.15
batch_type: sorted
batch_size: 32
max_epoch: 40
best_model_criterion: [[train, loss, min]]
keep_nbest_models: 1
